package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"geminga/cmd/geminga/text"
)

// readPassword takes the file that a flag names, or else an environment variable. Its error does not repeat
// the path, which may be the password given to the wrong flag.
func readPassword(flag, path, variable string) (string, error) {
	if path == "" {
		return os.Getenv(variable), nil
	}
	content, err := os.ReadFile(path)
	if failure, is := errors.AsType[*fs.PathError](err); is {
		return "", fmt.Errorf("read %s: %w", flag, failure.Err)
	}
	return strings.TrimRight(string(text.Decode(content)), "\r\n"), err
}
