package access

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"geminga/cmd/geminga/text"
)

// ReadPassword takes the file that a flag names, or else an environment variable.
func ReadPassword(flag, path, variable string) (string, error) {
	if path == "" {
		return os.Getenv(variable), nil
	}
	return readSecret(flag, path)
}

// Renewable reads a secret now, and returns how to get it later: afresh, unless its file is a pipe,
// which can be read only once.
func Renewable(path string, read func() (string, error)) (func() (string, error), error) {
	first, err := read()
	if info, failure := os.Stat(path); failure == nil && info.Mode().IsRegular() {
		return read, err
	}
	return func() (string, error) { return first, nil }, err
}

// readSecret does not repeat the path, which may be the secret given to the wrong flag.
func readSecret(what, path string) (string, error) {
	content, err := os.ReadFile(path)
	if failure, is := errors.AsType[*fs.PathError](err); is {
		return "", fmt.Errorf("read %s: %w", what, failure.Err)
	}
	return strings.TrimRight(string(text.Decode(content)), "\r\n"), err
}
