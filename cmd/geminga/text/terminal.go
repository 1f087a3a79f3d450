package text

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// steers reports whether a character can end a line, begin an escape sequence or reorder what is around it.
func steers(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control)
}

// Printable quotes text that could forge a line or steer a terminal.
func Printable(text string) string {
	if !utf8.ValidString(text) || strings.ContainsFunc(text, steers) {
		return strconv.Quote(text)
	}
	return text
}

// PrintableJSON escapes the characters of that kind which JSON allows in a string. The meaning stays the same.
func PrintableJSON(encoded []byte) []byte {
	raw := func(r rune) bool { return r > '~' && steers(r) }
	var escaped []byte
	for at := bytes.IndexFunc(encoded, raw); at >= 0; at = bytes.IndexFunc(encoded, raw) {
		r, width := utf8.DecodeRune(encoded[at:])
		escaped, encoded = fmt.Appendf(escaped, `%s\u%04x`, encoded[:at], r), encoded[at+width:]
	}
	return append(escaped, encoded...)
}
