package fuzz

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"geminga/impl/connector/change"
	"geminga/impl/connector/jsonchange"
	"geminga/impl/connector/statement"
)

// The input is tried as each form that a change takes: GoldenGate's or Canal's JSON, our envelope, its schema, and SQL.
func FuzzChangeRecords(f *testing.F) {
	table := change.NewSchema(change.TableName{Database: "d", Table: "t"}, change.Binlog, []change.Column{
		{Name: "k", Encoding: change.Long, Type: "bigint"}, {Name: "é", Encoding: change.String}, {Name: "x", Encoding: change.Double},
	}, []int{0})
	row := change.Row{change.ValueOf("1"), {Presence: change.Null}, change.ValueOf("2.5")}
	f.Add(must(change.Encode(&change.Change{Name: table.Name, Operation: change.Update, Schema: table, Row: row, Before: row})), table.Definition())
	for _, text := range []string{
		`[{"table":"S.T","op_type":"U","before":{"K":1},"after":{"K":2.0,"é":null}}, {"table":"T","op_type":"T"}]`,
		`{"table":"t","pkNames":["k"],"isDdl":false,"type":"UPDATE","mysqlType":{"k":"blob"},"data":[{"k":"ÿ"}],"old":[{"k":""}]}`,
		`{"isDdl":true,"sql":"RENAME TABLE a TO b"}`,
		"`a``` ENUM('x', \"'\") NOT NULL DEFAULT 'x' AFTER b, ADD c DECIMAL(4,2) DEFAULT (-1.5)",
		"a BIT DEFAULT b'1' /*!50100 , ADD b TEXT COLLATE c */",
	} {
		f.Add([]byte(text), []byte{})
	}
	f.Fuzz(func(t *testing.T, input, definition []byte) {
		requireJSONChangesSurvive(t, input)
		requireColumnsAreOnlyAdded(t, string(input))
		var decoded change.Change
		var err error
		requireAllocatesAtMost(t, 200*(len(input)+len(definition)), func() {
			decoded, err = change.Decode(input, func(change.Fingerprint) (*change.Schema, error) { return change.ParseSchema(definition) })
		})
		if err == nil {
			requireChangeSurvives(t, &decoded)
		}
	})
}

func requireJSONChangesSurvive(t *testing.T, input []byte) {
	var decoder jsonchange.Decoder
	scanner := jsonchange.NewScanner(bytes.NewReader(input))
	for record, err := scanner.Next(); err == nil; record, err = scanner.Next() {
		changes, _ := decoder.Decode(record)
		for i := range changes {
			requireChangeSurvives(t, &changes[i])
		}
	}
}

// A change comes back from its envelope as it went in.
func requireChangeSurvives(t *testing.T, sent *change.Change) {
	envelope, err := change.Encode(sent)
	require.NoError(t, err)
	got, err := change.Decode(envelope, func(change.Fingerprint) (*change.Schema, error) { return change.ParseSchema(sent.Schema.Definition()) })
	require.NoError(t, err)
	require.Equal(t, []any{sent.Operation, sent.Key(), sent.Row, sent.Before, sent.SQL}, []any{got.Operation, got.Key(), got.Row, got.Before, got.SQL})
}

// What a sink would run for a new column adds that one column, and does no more.
func requireColumnsAreOnlyAdded(t *testing.T, text string) {
	for _, column := range statement.Parse("ALTER TABLE t ADD "+text, "d").Columns {
		again := statement.Parse("ALTER TABLE t ADD COLUMN "+statement.QuoteName(column.Name)+" "+column.Definition, "d")
		require.Equal(t, []statement.Column{{Name: column.Name, Definition: column.Definition}}, again.Columns, again.Reason)
	}
}
