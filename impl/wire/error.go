package wire

import (
	"errors"
	"fmt"

	"geminga/impl/wire/pb"
)

var (
	// ErrMalformed means that bytes do not follow the protocol.
	ErrMalformed = errors.New("malformed")
	// errFrameTooLarge means that a frame announced a size above the limit.
	errFrameTooLarge = errors.New("frame too large")
	// ErrChecksum means that a payload is not what its producer wrote.
	ErrChecksum = errors.New("payload checksum mismatch")
)

func malformed(what string) error { return fmt.Errorf("%w %s", ErrMalformed, what) }

// Error is a refusal as the protocol carries it. The official Go client searches the text for the
// names of codes, so a message must not mention another code.
type Error struct {
	Code    pb.ServerError
	Message string
}

// Errorf returns an Error with a formatted message.
func Errorf(code pb.ServerError, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Code.String() + ": " + e.Message }

// HasCode reports whether err wraps an Error with this code.
func HasCode(err error, code pb.ServerError) bool {
	refusal, is := errors.AsType[*Error](err)
	return is && refusal.Code == code
}

// AsError returns the Error that err wraps, or else err's text under the fallback code.
func AsError(err error, fallback pb.ServerError) *Error {
	if refusal, is := errors.AsType[*Error](err); is {
		return refusal
	}
	return &Error{Code: fallback, Message: err.Error()}
}
