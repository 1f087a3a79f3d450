package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/hamba/avro/v2"
)

const (
	avroDepthMax     = 100
	avroNameBytesMax = 256

	// The properties that tame leaves for whatever the library is not to interpret.
	restProperty      = "rest"
	defaultedProperty = "defaulted"
)

// avroShape is a definition in Avro's schema language.
type avroShape struct {
	root      avro.Schema
	canonical []byte
}

// parseAvro is told how many key-value schemas the definition lies within. The halves of each share its limit.
func parseAvro(definition []byte, nesting int) (parsed avroShape, err error) {
	var tree any
	if err := json.Unmarshal(definition, &tree); err != nil {
		return parsed, fmt.Errorf("its definition is not JSON: %w", err)
	}
	if tree, err = tameType(tree, 0); err != nil {
		return parsed, err
	}
	if bytes, most := copiedBytes(tree), avroCopiedBytesMax>>nesting; bytes > most {
		return parsed, fmt.Errorf("its full names, each counted once for every level of its nesting, take %d bytes, and the limit is %d", bytes, most)
	}
	tamed, err := json.Marshal(tree)
	if err != nil {
		return parsed, err
	}
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("its definition cannot be parsed: %v", cause)
		}
	}()
	// The default cache would let one tenant's schema name a type that another's has defined.
	if parsed.root, err = avro.ParseBytesWithCache(tamed, "", &avro.SchemaCache{}); err != nil {
		return parsed, err
	}
	parsed.canonical, err = json.Marshal(parsed.root)
	return parsed, err
}

func (a avroShape) identity() []byte { return a.canonical }

func (a avroShape) reads(written shape) error {
	if other, isAvro := written.(avroShape); isAvro {
		return resolve(a.root, other.root)
	}
	return nil // See draftShape.
}

// tameType rewrites a decoded definition so that the library sees its structure and nothing else.
// It refuses defaults and names that Pulsar's clients send, and in checking a default it allocates
// whatever size a fixed type claims.
func tameType(node any, depth int) (_ any, err error) {
	if depth > avroDepthMax {
		return nil, fmt.Errorf("its types nest more than %d deep", avroDepthMax)
	}
	switch n := node.(type) {
	case string:
		return tameName(n, false)
	case []any:
		for i := range n {
			if n[i], err = tameType(n[i], depth+1); err != nil {
				return nil, err
			}
		}
		return n, nil
	case map[string]any:
		kind, _ := n["type"].(string)
		if kind == "" {
			return nil, errors.New(`a type that is an object needs a "type" that is a string`)
		}
		return tameObject(n, structureOf(avro.Type(kind)), depth)
	}
	return nil, errors.New("a type must be a string, an array or an object")
}

// structureOf lists the members that give a kind of type its structure.
func structureOf(kind avro.Type) []string {
	switch kind {
	case avro.Record, avro.Error:
		return []string{"type", "name", "namespace", "aliases", "fields"}
	case avro.Enum:
		return []string{"type", "name", "namespace", "aliases", "symbols"}
	case avro.Fixed:
		return []string{"type", "name", "namespace", "aliases", "size"}
	case avro.Array:
		return []string{"type", "items"}
	case avro.Map:
		return []string{"type", "values"}
	default:
		return []string{"type"}
	}
}

// tameObject drops documentation, and folds the other members into one string, which still counts
// towards identity.
func tameObject(object map[string]any, structure []string, depth int) (tamed map[string]any, err error) {
	tamed, rest := map[string]any{}, map[string]any{}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		switch value := object[key]; {
		case key == "doc", key == "order" && value == "ascending", key == "namespace" && value == nil:
		case !slices.Contains(structure, key):
			rest[key] = value
		default:
			if tamed[key], err = tameMember(key, value, depth); err != nil {
				return nil, err
			}
		}
	}
	if _, has := rest["default"]; has {
		tamed[defaultedProperty] = true
	}
	if len(rest) > 0 {
		var folded []byte
		folded, err = json.Marshal(rest)
		tamed[restProperty] = string(folded)
	}
	return tamed, err
}

func tameMember(key string, value any, depth int) (any, error) {
	switch key {
	case "name", "namespace":
		return tameName(value, key == "namespace")
	case "aliases", "symbols":
		return tameEach(key, value, func(name any) (any, error) { return tameName(name, false) })
	case "fields":
		return tameEach(key, value, func(field any) (any, error) {
			object, _ := field.(map[string]any) // For anything else, the library finds the name missing.
			return tameObject(object, []string{"name", "aliases", "type"}, depth)
		})
	case "size":
		if size, is := value.(float64); !is || size < 0 || size >= 1<<31 || size != float64(int32(size)) {
			return nil, errors.New("the size of a fixed type must be a whole number below 2^31")
		}
		return value, nil
	}
	return tameType(value, depth+1)
}

func tameEach(key string, value any, tame func(any) (any, error)) (_ any, err error) {
	list, is := value.([]any)
	if !is {
		return nil, fmt.Errorf("%q must be an array", key)
	}
	for i := range list {
		if list[i], err = tame(list[i]); err != nil {
			return nil, err
		}
	}
	return list, nil
}

// tameName spells out what Java's Avro allows beyond the specification: the $ of a nested class, the
// letters of any script, and a hyphen in a namespace.
func tameName(value any, isNamespace bool) (any, error) {
	name, is := value.(string)
	if !is || len(name) > avroNameBytesMax {
		return nil, fmt.Errorf("a name must be a string of at most %d bytes", avroNameBytesMax)
	}
	var tamed strings.Builder
	lastDot := strings.LastIndexByte(name, '.')
	for at, r := range name {
		if r == '$' || r == '-' && (isNamespace || at < lastDot) || r > unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r)) {
			fmt.Fprintf(&tamed, "_u%x_", r)
		} else {
			tamed.WriteRune(r)
		}
	}
	return tamed.String(), nil
}
