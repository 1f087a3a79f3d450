package format_test

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"geminga/impl/auth"
	"geminga/impl/env"
	"geminga/impl/meta"
	"geminga/impl/policy"
)

// recordsName has a line for each kind of metadata record, with every field set.
const recordsName = "records.txt"

type recordKind struct {
	filled func() []byte
	reread func(stored []byte) ([]byte, error)
}

func kindOf[Record any]() recordKind {
	return recordKind{
		filled: func() []byte {
			var record Record
			fill(reflect.ValueOf(&record).Elem())
			return meta.Encode(record)
		},
		reread: func(stored []byte) ([]byte, error) {
			record, err := meta.Decode[Record](env.KeyValue{Value: stored})
			return meta.Encode(record), err
		},
	}
}

// ledgerFields is a ledger without its check of itself, which one that is filled blindly fails.
type ledgerFields meta.Ledger

func recordKinds() map[string]recordKind {
	return map[string]recordKind{
		"bookie": kindOf[meta.Bookie](), "liveness": kindOf[meta.BookieLiveness](), "deletion": kindOf[meta.Deletion](),
		"cluster": kindOf[meta.Cluster](), "known-cluster": kindOf[meta.KnownCluster](), "presence": kindOf[meta.Presence](),
		"tenant": kindOf[meta.Tenant](), "namespace": kindOf[meta.Namespace](), "properties": kindOf[meta.Properties](),
		"listing": kindOf[meta.Listing](), "topic": kindOf[meta.Topic](), "wake": kindOf[meta.Wake](),
		"ledger": kindOf[ledgerFields](), "link": kindOf[meta.LogLink](), "floor": kindOf[meta.LogFloor](), "view": kindOf[meta.CompactedView](),
		"schemas": kindOf[meta.Schemas](), "schema": kindOf[meta.Schema](), "policies": kindOf[policy.Set](), "grants": kindOf[auth.Grants](),
	}
}

func fill(value reflect.Value) {
	filled := func(of reflect.Type) reflect.Value {
		part := reflect.New(of).Elem()
		fill(part)
		return part
	}
	switch value.Kind() {
	case reflect.Struct:
		for i := range value.NumField() {
			fill(value.Field(i))
		}
	case reflect.Pointer:
		value.Set(filled(value.Type().Elem()).Addr())
	case reflect.Slice:
		value.Set(reflect.Append(value, filled(value.Type().Elem())))
	case reflect.Map:
		value.Set(reflect.MakeMap(value.Type()))
		value.SetMapIndex(filled(value.Type().Key()), filled(value.Type().Elem()))
	case reflect.String:
		value.SetString("x")
	case reflect.Bool:
		value.SetBool(true)
	default:
		value.Set(reflect.ValueOf(7).Convert(value.Type()))
	}
}

func filledRecords() (lines []byte) {
	kinds := recordKinds()
	for _, name := range slices.Sorted(maps.Keys(kinds)) {
		lines = fmt.Appendf(lines, "%s %s\n", name, kinds[name].filled())
	}
	return lines
}

// JSON passes over a field that it does not know, so a renamed one would be lost in silence.
func TestNoFieldOfAReleasedRecordIsLost(t *testing.T) {
	for _, release := range releases(t) {
		lines, err := os.ReadFile(filepath.Join(release, recordsName))
		require.NoError(t, err)
		require.NotEmpty(t, lines)
		for line := range strings.Lines(string(lines)) {
			name, stored, _ := strings.Cut(strings.TrimSpace(line), " ")
			again, err := recordKinds()[name].reread([]byte(stored))
			require.NoError(t, err, name)
			_, want, _ := strings.Cut(stored, " ")
			_, got, _ := bytes.Cut(again, []byte(" "))
			require.JSONEq(t, want, string(got), name)
		}
	}
}
