package change

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"geminga/impl/format"
)

// Origin is the kind of record that a schema was learnt from. It says how far its types can be trusted.
type Origin string

const (
	// Binlog schemas have whole types, and their TIMESTAMPs are in UTC.
	Binlog Origin = "binlog"
	// CanalJSON schemas may lack the lengths of types. An ENUM or a SET is given by number.
	CanalJSON Origin = "canal-json"
	// GoldenGate schemas have no types, and their updates may leave columns out.
	GoldenGate Origin = "goldengate"
)

// Encoding is the Avro type of a column's values.
type Encoding string

// Decimals, times and numbers that may not fit a long are strings.
const (
	String Encoding = "string"
	Bytes  Encoding = "bytes"
	Long   Encoding = "long"
	Double Encoding = "double"
)

// Column is one column of a table.
type Column struct {
	Name     string
	Encoding Encoding
	// Type is as in CREATE TABLE, with any collation. It is empty if it is not known.
	Type    string
	NotNull bool
}

// Fingerprint is the first half of the SHA-256 of a schema's definition.
type Fingerprint [16]byte

func (f Fingerprint) String() string { return hex.EncodeToString(f[:]) }

// Schema is one shape of a table. It never changes.
type Schema struct {
	Name    TableName
	Origin  Origin
	Columns []Column
	Key     []int // Indexes of Columns. It is empty if the key is not known.

	definition  []byte
	fingerprint Fingerprint
}

const (
	schemaVersion = 1
	absentName    = "Absent"
	absentType    = `{"type":"enum","name":"Absent","symbols":["ABSENT"]}`
)

// avroRecord is an Avro schema. Avro's own readers pass over the attributes that it does not define.
type avroRecord struct {
	Type    string `json:"type"`
	Name    string `json:"name"`
	Version int    `json:"version"`
	TableName
	Origin Origin      `json:"origin"`
	Key    []int       `json:"key"`
	Fields []avroField `json:"fields"`
}

type avroField struct {
	Name    string            `json:"name"`
	Type    []json.RawMessage `json:"type"`
	Column  string            `json:"column"`
	SQLType string            `json:"sqlType,omitempty"`
	NotNull bool              `json:"notNull,omitempty"`
}

// NewSchema keeps the slices that it is given.
func NewSchema(name TableName, origin Origin, columns []Column, key []int) *Schema {
	record := avroRecord{Type: "record", Name: "Row", Version: schemaVersion, TableName: name, Origin: origin, Key: append([]int{}, key...)}
	absent, taken := absentType, map[string]bool{}
	for _, column := range columns {
		field := avroName(column.Name)
		for taken[field] {
			field += "_"
		}
		taken[field] = true
		union := []json.RawMessage{[]byte(`"null"`), []byte(`"` + column.Encoding + `"`), []byte(absent)}
		record.Fields = append(record.Fields, avroField{Name: field, Type: union, Column: column.Name, SQLType: column.Type, NotNull: column.NotNull})
		absent = `"` + absentName + `"` // Avro lets a name be defined only once.
	}
	definition, _ := json.Marshal(record) // None of its types can fail.
	return &Schema{Name: name, Origin: origin, Columns: columns, Key: key, definition: definition, fingerprint: fingerprintOf(definition)}
}

func avroName(column string) string {
	name := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, column)
	if name == "" || name[0] <= '9' {
		return "_" + name
	}
	return name
}

func fingerprintOf(definition []byte) Fingerprint {
	sum := sha256.Sum256(definition)
	return Fingerprint(sum[:len(Fingerprint{})])
}

// Definition is the Avro schema of the table's rows. It must not be changed.
func (s *Schema) Definition() []byte { return s.definition }

// Fingerprint names the definition.
func (s *Schema) Fingerprint() Fingerprint { return s.fingerprint }

// ParseSchema undoes Definition.
func ParseSchema(definition []byte) (*Schema, error) {
	var record avroRecord
	err := json.Unmarshal(definition, &record)
	if record.Version != schemaVersion && (err == nil || record.Version != 0) { // That explains any other mistake.
		return nil, format.Refuse("the table's schema", int64(record.Version), schemaVersion)
	}
	if err != nil {
		return nil, err
	}
	s := &Schema{Name: record.TableName, Origin: record.Origin, Key: record.Key, definition: definition, fingerprint: fingerprintOf(definition)}
	for _, field := range record.Fields {
		column := Column{Name: field.Column, Type: field.SQLType, NotNull: field.NotNull}
		if len(field.Type) != 3 || json.Unmarshal(field.Type[1], &column.Encoding) != nil || !slices.Contains([]Encoding{String, Bytes, Long, Double}, column.Encoding) {
			return nil, fmt.Errorf("column %q has an unknown encoding", field.Column)
		}
		s.Columns = append(s.Columns, column)
	}
	if slices.ContainsFunc(s.Key, func(i int) bool { return i < 0 || i >= len(s.Columns) }) {
		return nil, errors.New("its key names a column that it lacks")
	}
	return s, nil
}
