package admin

import (
	"bytes"
	"encoding/json"

	"geminga/cmd/geminga/text"
)

// print writes valid JSON, indented. Without --json, a name or a list of names is one to a line.
func (call *invocation) print(body []byte) (err error) {
	var lines bytes.Buffer
	if names, plain := namesIn(bytes.TrimSpace(body)); plain && !call.json {
		for _, name := range names {
			lines.WriteString(text.Printable(name) + "\n")
		}
	} else if err = json.Indent(&lines, text.PrintableJSON(bytes.TrimSpace(body)), "", "  "); err != nil {
		return err
	} else {
		lines.WriteByte('\n')
	}
	_, err = lines.WriteTo(call.out)
	return err
}

func printValue[Value any](call *invocation, value Value) error {
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	return call.print(body.Bytes())
}

func namesIn(body []byte) (names []string, plain bool) {
	if body[0] == '"' {
		return []string{textOf(body)}, true
	}
	plain = body[0] == '[' && json.Unmarshal(body, &names) == nil
	return names, plain
}
