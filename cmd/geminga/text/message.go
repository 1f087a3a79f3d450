package text

import "unicode/utf8"

// Content is a message as every command prints it in JSON. A key or a value is text if it is UTF-8, and otherwise in base64.
type Content struct {
	Key         *string           `json:"key,omitempty"`
	KeyBase64   []byte            `json:"key_base64,omitempty"`
	Properties  map[string]string `json:"properties,omitempty"`
	Value       *string           `json:"value,omitempty"`
	ValueBase64 []byte            `json:"value_base64,omitempty"`
}

// SetKey sets one of the key's two fields.
func (c *Content) SetKey(key []byte) { c.Key, c.KeyBase64 = textOrBytes(key) }

// SetValue sets one of the value's two fields.
func (c *Content) SetValue(value []byte) { c.Value, c.ValueBase64 = textOrBytes(value) }

func textOrBytes(data []byte) (*string, []byte) {
	if utf8.Valid(data) {
		return new(string(data)), nil
	}
	return nil, data
}
