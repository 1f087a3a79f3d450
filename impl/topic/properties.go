package topic

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"geminga/impl/assert"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

const propertiesBytesMax = 128 << 10

// Properties are a subscription's, as stored: a JSON object of strings, or empty. Statistics share the
// bytes, because clients choose how many keys there are, and decoding them would hold up the loop.
type Properties []byte

func encodeProperties(values map[string]string) Properties {
	if len(values) == 0 {
		return nil
	}
	encoded, err := json.Marshal(values)
	assert.That(err == nil, "strings cannot be encoded")
	return encoded
}

func (p Properties) refusal() error {
	if len(p) > propertiesBytesMax {
		return wire.Errorf(pb.ServerError_NotAllowedError, "the subscription's properties would take %d bytes, and may take %d", len(p), propertiesBytesMax)
	}
	return nil
}

// Map decodes them.
func (p Properties) Map() map[string]string {
	values := map[string]string{}
	_ = json.Unmarshal(p, &values) // It fails only if there are none.
	return values
}

// With adds those of another partition, unless these are already more than one may have.
func (p Properties) With(other Properties) Properties {
	switch {
	case len(p) == 0:
		return other
	case len(other) == 0, len(p) > propertiesBytesMax, bytes.Equal(p, other):
		return p
	}
	merged := p.Map()
	maps.Copy(merged, other.Map())
	return encodeProperties(merged)
}

// MarshalJSON writes an object even if there are none.
func (p Properties) MarshalJSON() ([]byte, error) {
	if len(p) == 0 {
		return []byte("{}"), nil
	}
	return p, nil
}

// UnmarshalJSON reads what another broker's MarshalJSON wrote.
func (p *Properties) UnmarshalJSON(text []byte) error {
	*p = bytes.Clone(text)
	return nil
}

// Pairs are what a client has said of itself. Statistics share them with its command, for the same reason.
type Pairs []*pb.KeyValue

// Map has the last value of each key, as JSON can spell it.
func (p Pairs) Map() map[string]string {
	values := make(map[string]string, len(p))
	for _, pair := range p {
		values[strings.ToValidUTF8(pair.GetKey(), "\ufffd")] = pair.GetValue()
	}
	return values
}

// MarshalJSON writes an object.
func (p Pairs) MarshalJSON() ([]byte, error) { return json.Marshal(p.Map()) }

// UnmarshalJSON reads one.
func (p *Pairs) UnmarshalJSON(text []byte) error {
	var values map[string]string
	err := json.Unmarshal(text, &values)
	*p = nil
	for _, key := range slices.Sorted(maps.Keys(values)) {
		*p = append(*p, &pb.KeyValue{Key: &key, Value: new(values[key])})
	}
	return err
}
