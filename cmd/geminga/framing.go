package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"geminga/cmd/geminga/text"
	"geminga/impl/client"
	"geminga/impl/wire"
)

const (
	inputChunkBytes = 64 << 10
	// jsonGrowthMax is the length of JSON's longest escape for one byte.
	jsonGrowthMax = len(`\u0000`)
)

// framing is how messages lie in a stream of bytes: one to a line, unless a flag says otherwise.
// What consume writes with one of them, produce reads with the same.
type framing struct{ raw, null, json bool }

func (f *framing) register(command *cobra.Command, rawHelp, jsonHelp string) {
	set := command.Flags()
	set.BoolVar(&f.raw, "raw", false, rawHelp)
	set.BoolVarP(&f.null, "null", "z", false, "messages end with a zero byte, not a newline")
	set.BoolVar(&f.json, "json", false, jsonHelp)
	command.MarkFlagsMutuallyExclusive("raw", "null", "json")
}

func (f framing) write(out *bytes.Buffer, message client.Message) error {
	if f.json {
		var line bytes.Buffer
		encoder := json.NewEncoder(&line)
		encoder.SetEscapeHTML(false)
		err := encoder.Encode(messageJSONOf(message))
		out.Write(text.PrintableJSON(line.Bytes()))
		return err
	}
	out.Write(message.Value)
	if f.null {
		out.WriteByte(0)
	} else if !f.raw {
		out.WriteByte('\n')
	}
	return nil
}

// read hands over whole records as soon as they arrive, until the input ends or take returns false.
func (f framing) read(input io.Reader, valueBytesMax int, take func(records []string) bool) error {
	switch {
	case f.raw:
		return readWhole(input, valueBytesMax, take)
	case f.null:
		return readRecords(input, 0, valueBytesMax, take)
	}
	lines, err := text.NewReader(input)
	if err != nil {
		return fmt.Errorf("read standard input: %w", err)
	}
	if !f.json {
		return readRecords(lines, '\n', valueBytesMax, take)
	}
	return readRecords(lines, '\n', jsonGrowthMax*valueBytesMax+inputChunkBytes, func(objects []string) bool {
		return take(slices.DeleteFunc(objects, func(line string) bool { return strings.TrimSpace(line) == "" }))
	})
}

// decode lays a record over a copy of the template.
func (f framing) decode(record string, message *client.Outgoing) error {
	if !f.json {
		message.Value = append(message.Value, record...)
		return nil
	}
	if !utf8.ValidString(record) { // The decoder would replace those bytes in silence.
		return errors.New(`it is not UTF-8: save the input as that, or use "value_base64"`)
	}
	var object messageJSON
	decoder := json.NewDecoder(strings.NewReader(record))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&object); err != nil {
		return fmt.Errorf("not what consume --json prints: %w", err)
	}
	if strings.TrimSpace(record[decoder.InputOffset():]) != "" || object.Value == nil && object.ValueBase64 == nil {
		return errors.New(`a line must be one object, with "value" or "value_base64"`)
	}
	message.Value = append(message.Value, bytesOf(object.Value, object.ValueBase64)...)
	if object.Key != nil || object.KeyBase64 != nil {
		message.Key = bytesOf(object.Key, object.KeyBase64)
	}
	message.Properties = slices.DeleteFunc(slices.Clone(message.Properties), func(p wire.Property) bool {
		_, replaced := object.Properties[p.Key]
		return replaced
	})
	for _, name := range slices.Sorted(maps.Keys(object.Properties)) {
		message.Properties = append(message.Properties, wire.Property{Key: name, Value: object.Properties[name]})
	}
	return nil
}

func bytesOf(text *string, binary []byte) []byte {
	if text != nil {
		return []byte(*text)
	}
	return binary
}

func readWhole(input io.Reader, bytesMax int, take func([]string) bool) error {
	whole, err := io.ReadAll(io.LimitReader(input, int64(bytesMax)+1))
	if err != nil {
		return fmt.Errorf("read standard input: %w", err)
	}
	if len(whole) > bytesMax {
		return fmt.Errorf("the input is longer than the server's limit of %d bytes", bytesMax)
	}
	take([]string{string(whole)})
	return nil
}

// readRecords drops their endings. Lines are text, so they also lose a CR.
func readRecords(input io.Reader, ending byte, recordBytesMax int, take func([]string) bool) error {
	scanner := bufio.NewScanner(input)
	scanner.Buffer(make([]byte, inputChunkBytes), recordBytesMax+len("\r\n"))
	scanner.Split(splitAfterLast(ending))
	count, noun := 0, "line"
	if ending != '\n' {
		noun = "record"
	}
	for scanner.Scan() {
		if whole := scanner.Bytes(); count == 0 && ending == '\n' && whole[len(whole)-1] != '\n' && bytes.Contains(whole[:len(whole)-1], []byte{'\r'}) {
			return errors.New(`the input's lines end with CR alone: pass it through tr '\r' '\n', or send it whole with --raw`)
		}
		var records []string
		for left := scanner.Text(); left != ""; {
			record, rest, ended := strings.Cut(left, string(ending))
			if ended && ending == '\n' {
				record = strings.TrimSuffix(record, "\r")
			}
			records, left = append(records, record), rest
		}
		if count += len(records); !take(records) {
			return nil
		}
	}
	switch err := scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("%s %d is longer than the %d bytes that the server's limit allows", noun, count+1, recordBytesMax)
	case err != nil:
		return fmt.Errorf("read standard input: %w", err)
	}
	return nil
}

func splitAfterLast(ending byte) bufio.SplitFunc {
	return func(data []byte, atEOF bool) (advance int, token []byte, err error) {
		if advance = bytes.LastIndexByte(data, ending) + 1; atEOF {
			advance = len(data)
		}
		if advance == 0 {
			return 0, nil, nil
		}
		return advance, data[:advance], nil
	}
}
