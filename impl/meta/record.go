// Package meta defines the cluster's metadata: its keys, its records, and the safe ways to read and
// change them when replies get lost. No record grows without bound, and nothing per message is
// stored here.
package meta

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	fastjson "github.com/segmentio/encoding/json"

	"geminga/impl/assert"
	"geminga/impl/env"
	"geminga/impl/format"
)

// FormatVersion heads every record: "v1 " and then JSON.
const FormatVersion = 1

var formatPrefix = []byte("v" + strconv.Itoa(FormatVersion) + " ")

// Encode returns the stored form of a record.
func Encode[Record any](record Record) []byte {
	body, err := json.Marshal(record)
	assert.That(err == nil, "a metadata record cannot be encoded")
	return slices.Concat(formatPrefix, body)
}

// Decode parses a stored record, and refuses a format that this build does not know. Metadata has no checksums
// of ours, and can be edited, so a record whose numbers are used as sizes or positions has a wellFormed method.
func Decode[Record any](kv env.KeyValue) (Record, error) {
	var record Record
	body, known := bytes.CutPrefix(kv.Value, formatPrefix)
	if !known {
		return record, cmp.Or(CheckVersion(kv), fmt.Errorf("metadata key %q is damaged", kv.Key))
	}
	// With encoding/json, this was a ninth of a simulation.
	if err := fastjson.Unmarshal(body, &record); err != nil {
		return record, fmt.Errorf("metadata key %q is damaged: %w", kv.Key, err)
	}
	if checked, is := any(&record).(interface{ wellFormed() bool }); is && !checked.wellFormed() {
		return *new(Record), fmt.Errorf("metadata key %q is damaged: it holds a value that cannot be", kv.Key)
	}
	return record, nil
}

// countMax keeps sums of counts and offsets from overflowing.
const countMax = 1 << 61

func areCounts(numbers ...int64) bool {
	return slices.Min(numbers) >= 0 && slices.Max(numbers) <= countMax
}

// CheckVersion refuses a record of another version. It comes before a write that replaces one unread.
func CheckVersion(kv env.KeyValue) error {
	head, _, spaced := bytes.Cut(kv.Value, []byte(" "))
	digits, headed := bytes.CutPrefix(head, []byte("v"))
	if !spaced || !headed {
		return nil
	}
	if version, err := strconv.ParseInt(string(digits), 10, 64); err == nil && version != FormatVersion {
		return format.Refuse(fmt.Sprintf("metadata key %q", kv.Key), version, FormatVersion)
	}
	return nil
}

// numbered is the prefix and then the number, padded with zeros so that keys sort as numbers do.
func numbered(prefix string, number int64, base, width int) string {
	const zeros = "0000000000000000000"
	var room [len(zeros) + 1]byte
	digits, sign := strconv.AppendInt(room[:0], number, base), ""
	if number < 0 {
		digits, sign = digits[1:], "-"
	}
	return prefix + sign + zeros[:max(width-len(sign)-len(digits), 0)] + string(digits)
}

// Put is the change that stores a record.
func Put[Record any](key string, record Record) env.Change {
	return env.Change{Key: key, Value: Encode(record)}
}

// Delete is the change that removes a key.
func Delete(key string) env.Change { return env.Change{Key: key, Delete: true} }

// Absent is the condition that a key does not exist.
func Absent(key string) env.Condition { return env.Condition{Key: key} }
