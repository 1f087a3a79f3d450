package change

import (
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/hamba/avro/v2"

	"geminga/impl/format"
)

const envelopeVersion = 1

// EnvelopeSchema is the Avro schema of every message that a source publishes.
const EnvelopeSchema = `{"type":"record","name":"Change","namespace":"geminga.cdc","fields":[` +
	`{"name":"version","type":"int"},` +
	`{"name":"database","type":"string"},` +
	`{"name":"table","type":"string"},` +
	`{"name":"operation","type":{"type":"enum","name":"Operation","symbols":["COPY","INSERT","UPDATE","DELETE","TRUNCATE","STATEMENT","DESCRIBE"]}},` +
	`{"name":"fingerprint","type":{"type":"fixed","name":"Fingerprint","size":16}},` +
	`{"name":"payload","type":"bytes"},` +
	`{"name":"before","type":"bytes"}]}`

// The branches of each column's union.
const (
	nullBranch = iota
	givenBranch
	absentBranch
)

// Encode returns a change's envelope.
func Encode(c *Change) ([]byte, error) {
	var fingerprint Fingerprint
	payload, before := []byte(c.SQL), []byte(nil)
	if c.Schema != nil {
		var rowErr, beforeErr error
		fingerprint = c.Schema.fingerprint
		payload, rowErr = encodeRow(c.Schema, c.Row)
		before, beforeErr = encodeRow(c.Schema, c.Before)
		if err := errors.Join(rowErr, beforeErr); err != nil {
			return nil, err
		}
	}
	w := avro.NewWriter(nil, len(payload)+len(before)+128)
	w.WriteInt(envelopeVersion)
	w.WriteString(c.Name.Database)
	w.WriteString(c.Name.Table)
	w.WriteInt(int32(c.Operation))
	_, _ = w.Write(fingerprint[:]) // It only appends.
	w.WriteBytes(payload)
	w.WriteBytes(before)
	return w.Buffer(), nil
}

func encodeRow(schema *Schema, row Row) ([]byte, error) {
	w := avro.NewWriter(nil, 16*len(row))
	for i, value := range row {
		switch value.Presence {
		case Null:
			w.WriteInt(nullBranch)
		case Absent:
			w.WriteInt(absentBranch)
			w.WriteInt(0)
		case Given:
			w.WriteInt(givenBranch)
			if column := schema.Columns[i]; !encodeValue(w, column.Encoding, value.Text) {
				return nil, fmt.Errorf("column %q of %v holds what is not a %s", column.Name, schema.Name, column.Encoding)
			}
		}
	}
	return w.Buffer(), nil
}

func encodeValue(w *avro.Writer, encoding Encoding, text string) bool {
	switch encoding {
	case Long:
		number, err := strconv.ParseInt(text, 10, 64)
		w.WriteLong(number)
		return err == nil
	case Double:
		number, err := strconv.ParseFloat(text, 64)
		w.WriteDouble(number)
		return err == nil
	default:
		w.WriteString(text)
		return true
	}
}

// IsEnvelope tells an envelope from JSON by its first byte, which is twice its version and no white
// space. So a version is below 16, and never 5.
func IsEnvelope(value []byte) bool {
	return len(value) > 0 && value[0] > 0 && value[0] < ' ' && value[0]%2 == 0 && value[0] != '\n'
}

// Decode undoes Encode. It asks for the schema of a change that has one.
func Decode(envelope []byte, schemaOf func(Fingerprint) (*Schema, error)) (Change, error) {
	r := newReader(envelope)
	if version := r.ReadInt(); !IsEnvelope(envelope) {
		return Change{}, errors.New("it is not an envelope")
	} else if version != envelopeVersion {
		return Change{}, format.Refuse("its envelope", int64(version), envelopeVersion)
	}
	var fingerprint Fingerprint
	c := Change{Name: TableName{Database: r.text(), Table: r.text()}, Operation: Operation(r.ReadInt())}
	r.Read(fingerprint[:])
	payload, before := r.text(), r.text()
	switch {
	case !r.ended() || c.Operation < Copy || c.Operation > Describe:
		return Change{}, errors.New("its envelope is malformed")
	case c.Operation == Truncate || c.Operation == Statement:
		c.SQL = payload
		return c, nil
	}
	var err error
	if c.Schema, err = schemaOf(fingerprint); err != nil || c.Operation == Describe {
		return c, err
	}
	if c.Row, err = decodeRow(c.Schema, payload); err == nil && before != "" {
		c.Before, err = decodeRow(c.Schema, before)
	}
	return c, err
}

func decodeRow(schema *Schema, payload string) (Row, error) {
	r, row := newReader([]byte(payload)), make(Row, len(schema.Columns))
	for i, column := range schema.Columns {
		switch branch := r.ReadInt(); {
		case branch == nullBranch:
			row[i].Presence = Null
		case branch == absentBranch && r.ReadInt() == 0:
		case branch != givenBranch:
			r.Error = errors.New("unknown branch")
		case column.Encoding == Long:
			row[i] = ValueOf(strconv.FormatInt(r.ReadLong(), 10))
		case column.Encoding == Double:
			row[i] = ValueOf(strconv.FormatFloat(r.ReadDouble(), 'g', -1, 64))
		default:
			row[i] = ValueOf(r.text())
		}
	}
	if !r.ended() {
		return nil, fmt.Errorf("its payload does not fit schema %v", schema.fingerprint)
	}
	return row, nil
}

// reader bounds each string by the size of its input, where Avro's own has one fixed limit.
type reader struct {
	*avro.Reader
	size int
}

func newReader(data []byte) reader { return reader{avro.NewReader(nil, 0).Reset(data), len(data)} }

func (r reader) text() string {
	length := r.ReadLong()
	if length < 0 || length > int64(r.size) {
		r.Error = io.ErrUnexpectedEOF
		return ""
	}
	text := make([]byte, length)
	r.Read(text)
	return string(text)
}

// ended reports whether all was read, and no more.
func (r reader) ended() bool {
	if r.Error != nil {
		return false
	}
	r.Peek()
	return r.Error != nil
}
