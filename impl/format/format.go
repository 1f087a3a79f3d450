// Package format is the one way to refuse stored data of a version that this build does not read.
// Each format has its version beside its code, and docs/formats.md draws them all.
package format

import (
	"errors"
	"fmt"
)

// ErrUnknown means that another build wrote the data. That is not damage: nothing may cut, repair or
// replace it.
var ErrUnknown = errors.New("use the build that wrote it, or a later one")

// Refuse is the error for something whose version is not the one that this build reads.
func Refuse(what string, found, reads int64) error {
	return fmt.Errorf("%s has version %d, and this build reads version %d: %w", what, found, reads, ErrUnknown)
}

// RefusePart is the error for a kind or a flag that was added to a format after this build.
func RefusePart(what, part string) error {
	return fmt.Errorf("%s has %s, which this build does not know: %w", what, part, ErrUnknown)
}
