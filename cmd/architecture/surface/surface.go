// Package surface holds what users may depend on to the lists in docs/surface. A list only grows.
package surface

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// renewVariable names the environment variable that has additions written to their list.
const renewVariable = "GEMINGA_RENEW_SURFACE"

// Pin fails the test unless the lines are those of the named list, in any order.
func Pin(t testing.TB, list string, lines []string) {
	t.Helper()
	root, err := moduleRoot()
	if err == nil {
		err = compare(filepath.Join(root, "docs", "surface", list+".txt"), lines, os.Getenv(renewVariable) != "")
	}
	if err != nil {
		t.Fatal(err)
	}
}

func compare(path string, lines []string, renew bool) error {
	content, err := os.ReadFile(path)
	if err != nil && (!renew || !errors.Is(err, fs.ErrNotExist)) {
		return err
	}
	promised := strings.FieldsFunc(string(content), func(r rune) bool { return r == '\n' || r == '\r' })
	lines = slices.Compact(slices.Sorted(slices.Values(lines)))
	switch gone, added := without(promised, lines), without(lines, promised); {
	case gone != "":
		return fmt.Errorf("%s promises these, which are gone or changed. Put them back: see docs/stability.md.\n%s", path, gone)
	case renew:
		return os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o644)
	case added != "":
		return fmt.Errorf("%s lacks these. If they are to be kept for good, run: make surface\n%s", path, added)
	}
	return nil
}

func without(lines, others []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) }), "\n")
}

func moduleRoot() (string, error) {
	directory, err := os.Getwd()
	for ; err == nil; directory = filepath.Dir(directory) {
		if _, absent := os.Stat(filepath.Join(directory, "go.mod")); absent == nil {
			return directory, nil
		}
		if directory == filepath.Dir(directory) {
			err = errors.New("the test runs outside any module")
		}
	}
	return "", err
}
