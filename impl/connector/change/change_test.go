package change_test

import (
	"testing"
	"time"

	"github.com/hamba/avro/v2"
	"github.com/stretchr/testify/require"

	"geminga/impl/connector/change"
)

var orders = change.NewSchema(change.TableName{Database: "shop", Table: "orders"}, change.Binlog, []change.Column{
	{Name: "id", Encoding: change.Long, Type: "int", NotNull: true},
	{Name: "1 é", Encoding: change.Bytes, Type: "blob"},
	{Name: "1 è", Encoding: change.Double, Type: "double"},
	{Name: "note", Encoding: change.String},
	{Name: "gone", Encoding: change.String},
}, []int{0, 1})

func row(id string) change.Row {
	return change.Row{change.ValueOf(id), change.ValueOf("\x00\xff"), change.ValueOf("0.1"), {Presence: change.Null}, {}}
}

func TestAnyAvroReaderCanReadAChange(t *testing.T) {
	encoded, err := change.Encode(&change.Change{Operation: change.Update, Name: orders.Name, Schema: orders, Row: row("-7")})
	require.NoError(t, err)
	var envelope, payload map[string]any
	require.NoError(t, avro.Unmarshal(avro.MustParse(change.EnvelopeSchema), encoded, &envelope))
	require.NoError(t, avro.Unmarshal(avro.MustParse(string(orders.Definition())), envelope["payload"].([]byte), &payload))
	require.Equal(t, []any{1, "shop", "orders", "UPDATE"}, []any{envelope["version"], envelope["database"], envelope["table"], envelope["operation"]})
	require.EqualValues(t, orders.Fingerprint(), envelope["fingerprint"])
	require.Equal(t, map[string]any{
		"id": map[string]any{"long": int64(-7)}, "_1__": map[string]any{"bytes": []byte{0, 0xff}}, "_1___": map[string]any{"double": 0.1},
		"note": nil, "gone": map[string]any{"Absent": "ABSENT"},
	}, payload)
}

func TestEnvelopeThatIsCutOrPaddedIsRefused(t *testing.T) {
	sent := change.Change{Operation: change.Update, Name: orders.Name, Schema: orders, Row: row("2"), Before: row("1")}
	encoded, err := change.Encode(&sent)
	require.NoError(t, err)
	parse := func(change.Fingerprint) (*change.Schema, error) { return change.ParseSchema(orders.Definition()) }
	got, err := change.Decode(encoded, parse)
	require.NoError(t, err)
	require.Equal(t, sent, got)
	for length := range encoded {
		_, err := change.Decode(encoded[:length], parse)
		require.Error(t, err, "cut to %d bytes", length)
	}
	_, err = change.Decode(append(encoded, 0), parse)
	require.Error(t, err)
}

func TestUpdateOfTheKeyIsTwoChanges(t *testing.T) {
	require.Len(t, change.Updated(orders, row("1"), row("1"), time.Time{}), 1)
	two := change.Updated(orders, row("1"), row("2"), time.Time{})
	require.Equal(t, []change.Operation{change.Delete, change.Insert}, []change.Operation{two[0].Operation, two[1].Operation})
	require.Equal(t, []string{`["shop","orders","1","00ff"]`, `["shop","orders","2","00ff"]`}, []string{two[0].Key(), two[1].Key()})
}

func TestSelection(t *testing.T) {
	tables, err := change.Select("sh*p", []string{"*", "x.y.pay?"}, []string{"tmp_*"})
	require.NoError(t, err)
	for name, want := range map[change.TableName]bool{
		{Database: "sh*p", Table: "a/b"}: true, {Database: "shop", Table: "a"}: false, {Database: "sh*p", Table: "tmp_1"}: false,
		{Database: "x.y", Table: "pays"}: true, {Database: "x.y"}: true, {Database: "z"}: false,
	} {
		require.Equal(t, want, tables.Has(name), name)
	}
	_, err = change.Select("", []string{"a["}, nil)
	require.Error(t, err)
}

func TestANewerEnvelopeOrSchemaIsRefusedByName(t *testing.T) {
	require.True(t, change.IsEnvelope([]byte{2 << 1}))
	require.False(t, change.IsEnvelope([]byte("\n{}")))
	_, err := change.Decode([]byte{2 << 1}, nil)
	require.ErrorContains(t, err, "its envelope has version 2, and this build reads version 1")
	_, err = change.ParseSchema([]byte(`{"fields":"of another shape","version":2}`))
	require.ErrorContains(t, err, "schema has version 2, and this build reads version 1")
}
