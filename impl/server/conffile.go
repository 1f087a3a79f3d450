package server

import (
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"geminga/impl/node"
)

type property struct {
	key, value string
	line       int
	doubt      error // Why the value may not be what its writer meant.
}

// ReadFile applies a Pulsar configuration file, such as standalone.conf. It logs and returns the keys
// that have no meaning here. As in Pulsar, the last mention of a key counts, and an empty value
// leaves the default or, for a plain port that has a TLS one, turns the listener off.
func (c *Config) ReadFile(path string) (ignored []string, err error) {
	content, err := os.ReadFile(path)
	if err == nil {
		content, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	}
	if err != nil {
		return nil, fmt.Errorf("read configuration: %w", err)
	}
	properties, err := parseProperties(string(content))
	if err != nil {
		return nil, fmt.Errorf("%s, %w", path, err)
	}
	for _, p := range properties {
		changed := *c
		switch err := changed.Set(p.key, p.value); {
		case errors.Is(err, node.ErrUnknownSetting):
			ignored = append(ignored, p.key)
		case p.value == "" && p.key != c.portKeys.protocol && p.key != c.portKeys.http:
		case p.doubt != nil:
			return nil, fmt.Errorf("%s, line %d: %s: %w", path, p.line, p.key, p.doubt)
		case err != nil:
			return nil, fmt.Errorf("%s, line %d: %w", path, p.line, err)
		default:
			*c = changed
		}
	}
	c.warnOfIgnored(ignored)
	return ignored, nil
}

// parseProperties reads the part of Java's properties format that configuration files use.
func parseProperties(text string) ([]property, error) {
	var properties []property
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n")
	for i := 0; i < len(lines); i++ {
		line, number := strings.TrimSpace(strings.TrimPrefix(lines[i], "\ufeff")), i+1 // Joined files have several marks.
		if strings.ContainsRune(line, 0) {
			return nil, fmt.Errorf("line %d: this is not text, or is UTF-16 with no byte order mark: save it as UTF-8", number)
		}
		if line == "" || line[0] == '#' || line[0] == '!' {
			continue
		}
		for isContinued(line) && i+1 < len(lines) {
			i++
			line = line[:len(line)-1] + strings.TrimSpace(lines[i])
		}
		separator := strings.IndexAny(line, "=:")
		if separator <= 0 {
			return nil, fmt.Errorf("line %d: expected KEY=VALUE", number) // The line may be a secret.
		}
		key, value := strings.TrimSpace(line[:separator]), strings.TrimSpace(line[separator+1:])
		properties = slices.DeleteFunc(properties, func(p property) bool { return p.key == key })
		properties = append(properties, property{key: key, value: unescape(value), line: number, doubt: doubtOf(value)})
	}
	return properties, nil
}

var quoted, commented = regexp.MustCompile(`^(".*"|'.*')$`), regexp.MustCompile(`\s#`)

// doubtOf finds the habits of other formats, which Java would take as part of a role or a path. It does not
// repeat the value, which may be a secret.
func doubtOf(value string) error {
	switch {
	case quoted.MatchString(value):
		return errors.New("a value takes no quotes around it")
	case commented.MatchString(value):
		return errors.New(`a comment needs a line of its own, and a # after a space in a value is written \#`)
	case !utf8.ValidString(value):
		return errors.New("its value is not UTF-8: save the file as that")
	}
	return nil
}

var escape = regexp.MustCompile(`\\[\\:=#! ]|(\\u[0-9a-fA-F]{4})+`)

// unescape undoes what Java does on saving, and leaves any other backslash as it is.
func unescape(value string) string {
	return escape.ReplaceAllStringFunc(value, func(escaped string) string {
		if escaped[1] != 'u' {
			return escaped[1:]
		}
		units, _ := hex.DecodeString(strings.ReplaceAll(escaped, `\u`, ""))                         // The pattern has checked the digits.
		decoded, _ := unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder().Bytes(units) // It replaces what is not valid.
		return string(decoded)
	})
}

func isContinued(line string) bool { return (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1 }
