// Package text is the command line's boundary with people: it reads files however they were saved, and prints
// what others have written so that it cannot steer a terminal.
package text

import (
	"bufio"
	"errors"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode drops a byte order mark, and turns the UTF-16 that has one into UTF-8. Other bytes stay as they are.
func Decode(saved []byte) []byte {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), saved) // It replaces what is not valid.
	return decoded
}

// NewReader is Decode for a stream. It waits for the first byte.
func NewReader(saved io.Reader) (io.Reader, error) {
	input := bufio.NewReader(saved)
	switch first, err := input.Peek(1); {
	case errors.Is(err, io.EOF):
		return input, nil
	case err != nil:
		return nil, err
	case first[0] < 0x80: // The library waits for three, and so would hold back a first line of one letter.
		return input, nil
	}
	return transform.NewReader(input, unicode.BOMOverride(transform.Nop)), nil
}
