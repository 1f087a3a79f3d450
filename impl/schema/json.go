package schema

import (
	"encoding/json"
	"fmt"
	"slices"
)

// draftShape is a JSON schema in the form of json-schema.org, which Pulsar's clients sent before they
// took up Avro's. Pulsar compares only the ids of two such, and lets either form follow the other.
type draftShape struct {
	id         string
	definition []byte
}

func parseJSON(definition []byte, nesting int) (shape, error) {
	parsed, err := parseAvro(definition, nesting)
	if err == nil {
		return parsed, nil
	}
	var draft struct{ Type, ID string }
	if json.Unmarshal(definition, &draft) != nil || !slices.Contains([]string{"object", "array", "number", "integer", "any"}, draft.Type) {
		return nil, err
	}
	return draftShape{id: draft.ID, definition: definition}, nil
}

func (d draftShape) identity() []byte { return d.definition }

func (d draftShape) reads(written shape) error {
	if other, isDraft := written.(draftShape); isDraft && other.id != d.id {
		return fmt.Errorf("the id %.100q is not %.100q", d.id, other.id)
	}
	return nil
}
