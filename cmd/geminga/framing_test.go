package main

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

const byteOrderMark = "\ufeff"

func TestPipesCarryAnyBytes(t *testing.T) {
	term := newTerminal(t)
	binary := []byte(byteOrderMark + "\r\n")
	for b := range 256 {
		binary = append(binary, byte(b))
	}
	term.succeeds(string(binary), "produce whole --raw -k key -p a=1")
	require.Equal(t, string(binary), term.succeeds("", "consume whole -s s --position earliest -n 1 --raw"))

	term.succeeds(term.succeeds("", "consume whole -s copier --position earliest -n 1 --json"), "produce copy --json -p a=0 -p b=2")
	var copied messageJSON
	require.NoError(t, json.Unmarshal([]byte(term.succeeds("", "consume copy -s s --position earliest -n 1 --json")), &copied))
	require.Equal(t, binary, copied.ValueBase64)
	require.Equal(t, new("key"), copied.Key)
	require.Equal(t, map[string]string{"a": "1", "b": "2"}, copied.Properties)

	records := byteOrderMark + "a\r\x00\x00b\nc\x00"
	require.Equal(t, "3 messages confirmed\n", term.succeeds(records, "produce records -z"))
	require.Equal(t, records, term.succeeds("", "consume records -s s --position earliest -n 3 -z"))

	for _, bad := range []string{`{"valeu":"b"}`, `{}`, `{"value":"b"} {"value":"c"}`, `b`} {
		stderr := term.fails(exitFailure, `{"value":"a"}`+"\n"+bad, "produce t --json")
		require.Contains(t, stderr, "message 2")
		require.Contains(t, stderr, "1 message confirmed")
	}
	require.Contains(t, term.fails(exitFailure, strings.Repeat("x", 6<<20), "produce t --raw"), "0 messages confirmed")
	term.fails(exitUsage, "", "produce t --raw --json")
}

func TestConsumeEndsQuietlyWhenItsReaderHasGone(t *testing.T) {
	term := newTerminal(t)
	term.succeeds("a\n", "produce t")
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	require.NoError(t, reader.Close())
	code, stderr := term.runWith(nil, writer, "consume t -s s --position earliest")
	require.NoError(t, writer.Close())
	require.Equal(t, exitSuccess, code)
	require.Empty(t, stderr)
	require.Equal(t, "a\n", term.succeeds("", "consume t -s s -n 1"))
}

func TestInputAsPeopleSaveIt(t *testing.T) {
	const lines, objects = "é\r\n日本\r\n", "\r\n" + `{"value":"é"}` + "\r\n \r\n" + `{"value":"日本"}` + "\r\n\r\n"
	term := newTerminal(t)
	for name, form := range map[string]encoding.Encoding{
		"plain": unicode.UTF8, "marked": unicode.UTF8BOM,
		"little": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), "big": unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		for flags, input := range map[string]string{"": lines, " --json": objects} {
			saved, err := form.NewEncoder().String(input)
			require.NoError(t, err)
			require.Equal(t, "2 messages confirmed\n", term.succeeds(saved, "produce "+name+flags))
		}
		require.Equal(t, "é\n日本\né\n日本\n", term.succeeds("", "consume "+name+" -s s --position earliest -n 4"))
	}
	require.Contains(t, term.fails(exitFailure, "a\rb\r", "produce t"), "CR alone")
	require.Contains(t, term.fails(exitFailure, "{\"value\":\"caf\xe9\"}\n", "produce t --json"), "not UTF-8")
}

func TestAShortFirstLineIsNotHeldBack(t *testing.T) {
	var got []string
	input := io.MultiReader(strings.NewReader("a\n"), iotest.ErrReader(errors.New("the next line has yet to be typed")))
	require.NoError(t, framing{}.read(input, 100, func(lines []string) bool {
		got = lines
		return false
	}))
	require.Equal(t, []string{"a"}, got)
}

func TestWhatOthersWroteCannotSteerATerminal(t *testing.T) {
	const odd = "\x1b[2J\x7f\u009b\u202e"
	term := newTerminal(t)
	term.succeeds(odd, "produce t -k "+odd+" -p "+odd+"=1")
	printed := term.succeeds("", "consume t -s s --position earliest -n 1 --json")
	var message messageJSON
	require.NoError(t, json.Unmarshal([]byte(printed), &message))
	require.Equal(t, []string{odd, odd, "1"}, []string{*message.Value, *message.Key, message.Properties[odd]})
	printed += term.fails(exitUsage, "", "consume t --"+odd)
	require.False(t, strings.ContainsAny(printed, "\x1b\x7f\u009b\u202e"), "%q", printed)
}
