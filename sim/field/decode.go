// Package field reads JSON that a person may have edited, and names the field of any mistake in it.
// Paths are written as in workload.clients[0].patience_ms.
package field

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text undoes what editors do: it drops a byte order mark, and turns UTF-16 into UTF-8. It fails
// unless the result is JSON.
func Text(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(text, new(json.RawMessage))
	if syntax, is := errors.AsType[*json.SyntaxError](err); is {
		before := text[:max(syntax.Offset-1, 0)]
		line, column := 1+bytes.Count(before, []byte("\n")), len(before)-bytes.LastIndexByte(before, '\n')
		return nil, fmt.Errorf("line %d, column %d: %w", line, column, err)
	}
	return text, err
}

// Decode is json.Unmarshal for structs of lists, pointers and plain values. It refuses a field that is
// unknown or given twice.
func Decode[T any](text []byte) (decoded T, err error) {
	err = decode(text, reflect.ValueOf(&decoded).Elem(), "")
	return decoded, err
}

func decode(text json.RawMessage, into reflect.Value, path string) error {
	text = bytes.TrimSpace(text)
	switch kind := into.Kind(); {
	case kind == reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		return decode(text, into.Elem(), path)
	case kind == reflect.Struct && bytes.HasPrefix(text, []byte("{")):
		return decodeObject(text, into, path)
	case kind == reflect.Slice:
		var elements []json.RawMessage
		if json.Unmarshal(text, &elements) == nil {
			return decodeList(elements, into, path)
		}
	case kind != reflect.Struct && string(text) != "null":
		if json.Unmarshal(text, into.Addr().Interface()) == nil {
			return nil
		}
	}
	return mistake(path, fmt.Errorf("%.40s is not %s", strings.Join(strings.Fields(string(text)), " "), expected(into)))
}

func decodeList(elements []json.RawMessage, into reflect.Value, path string) error {
	into.Grow(len(elements))
	into.SetLen(len(elements))
	for i, element := range elements {
		if err := decode(element, into.Index(i), indexed(path, i)); err != nil {
			return err
		}
	}
	return nil
}

func decodeObject(text json.RawMessage, into reflect.Value, path string) error {
	var names, seen []string
	for member := range into.Type().Fields() {
		names = append(names, nameOf(member))
	}
	tokens := json.NewDecoder(bytes.NewReader(text))
	if _, err := tokens.Token(); err != nil {
		return mistake(path, err)
	}
	for tokens.More() {
		var value json.RawMessage
		key, err := tokens.Token()
		if err = errors.Join(err, tokens.Decode(&value)); err != nil {
			return mistake(path, err)
		}
		name := fmt.Sprint(key)
		switch i := slices.Index(names, name); {
		case i < 0:
			err = mistake(joined(path, name), fmt.Errorf("there is no such field, only %s", strings.Join(names, ", ")))
		case slices.Contains(seen, name):
			err = mistake(joined(path, name), errors.New("it is given twice"))
		default:
			err = decode(value, into.Field(i), joined(path, name))
		}
		if seen = append(seen, name); err != nil {
			return err
		}
	}
	return nil
}

func expected(value reflect.Value) string {
	_, isText := value.Addr().Interface().(encoding.TextUnmarshaler)
	switch {
	case isText && value.CanInt():
		return `a duration such as "1.5s"`
	case value.CanInt():
		return fmt.Sprintf("a whole number of %d bits", value.Type().Bits())
	case value.CanUint():
		return fmt.Sprintf("a whole number of %d bits, without a sign", value.Type().Bits())
	}
	return map[reflect.Kind]string{
		reflect.Struct: "an object", reflect.Slice: "a list", reflect.Bool: "true or false", reflect.String: "a string",
	}[value.Kind()]
}

func nameOf(member reflect.StructField) string {
	name, _, _ := strings.Cut(member.Tag.Get("json"), ",")
	return name
}

func joined(path, name string) string { return strings.TrimPrefix(path+"."+name, ".") }

func indexed(path string, index int) string { return path + "[" + strconv.Itoa(index) + "]" }

func mistake(path string, cause error) error {
	if path == "" {
		return cause
	}
	return fmt.Errorf("%s: %w", path, cause)
}
