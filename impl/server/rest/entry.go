package rest

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"
	"unicode/utf16"

	"geminga/impl/env"
	"geminga/impl/topic/entry"
	"geminga/impl/wire"
)

func asEntry(id wire.MessageID, stored *entry.Entry) reply {
	return func(w http.ResponseWriter) {
		if err := writeEntry(w, id, stored); err != nil {
			writeError(w, err)
		}
	}
}

// writeEntry answers with an entry's payload, decompressed unless it is encrypted.
func writeEntry(w http.ResponseWriter, id wire.MessageID, stored *entry.Entry) error {
	var metadata wire.Metadata
	payload, err := stored.Open(&metadata)
	if err != nil {
		return err
	}
	body := payload.Body
	if !metadata.IsEncrypted && metadata.Chunks <= 1 { // A chunk is a slice of what was compressed.
		expand := func() { body, err = new(wire.Decompressor).Open(&metadata, body) }
		if crowded := withRoomFor(int(min(metadata.UncompressedBytes, wire.UncompressedBytesMax)), expand); crowded != nil || err != nil {
			return cmp.Or(crowded, err)
		}
	}
	properties := map[string]string{}
	for _, property := range payload.Properties() {
		properties[property.Key] = property.Value
	}
	encoded, err := json.Marshal(properties)
	if err != nil {
		return err
	}
	set := func(name, value string) { w.Header()[name] = []string{value} } // In Pulsar's own case.
	set("X-Pulsar-Message-ID", fmt.Sprintf("%d:%d", id.Ledger, id.Entry))
	set("X-Pulsar-publish-time", formatTime(env.WallTime(metadata.PublishTime)))
	set("X-Pulsar-PROPERTY", asciiJSON(string(encoded)))
	describeOrigin(set, &metadata)
	if metadata.DeliverAt != 0 {
		set("X-Pulsar-deliver-at-time", formatTime(env.WallTime(metadata.DeliverAt)))
	}
	if metadata.EventTime != 0 {
		set("X-Pulsar-event-time", formatTime(env.WallTime(metadata.EventTime)))
	}
	if metadata.IsBatch {
		set("X-Pulsar-num-batch-message", strconv.Itoa(int(metadata.Messages)))
	}
	if metadata.IsEncrypted {
		set("X-Pulsar-Is-Encrypted", "true")
	}
	writeBody(w, http.StatusOK, "application/octet-stream", body)
	return nil
}

// describeOrigin leaves out a name that a header cannot carry, and gives such a key in base 64.
func describeOrigin(set func(name, value string), metadata *wire.Metadata) {
	plain := func(text []byte) bool {
		return len(bytes.TrimSpace(text)) == len(text) && !bytes.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
	}
	set("X-Pulsar-sequence-id", strconv.FormatInt(int64(metadata.Sequence), 10))
	if plain(metadata.ProducerName) {
		set("X-Pulsar-producer-name", string(metadata.ProducerName))
	}
	if key, encoded := string(metadata.Key), metadata.KeyIsBase64; metadata.Key != nil {
		if !plain(metadata.Key) {
			key, encoded = base64.StdEncoding.EncodeToString(metadata.Key), true
		}
		set("X-Pulsar-partition-key", key)
		set("X-Pulsar-partition-key-b64-encoded", strconv.FormatBool(encoded))
	}
	if metadata.OrderingKey != nil {
		set("X-Pulsar-Base64-ordering-key", base64.StdEncoding.EncodeToString(metadata.OrderingKey))
	}
}

// asciiJSON escapes what a header cannot carry, or what clients would read in another encoding.
func asciiJSON(text string) string {
	var ascii []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		if unit <= '~' {
			ascii = append(ascii, byte(unit))
		} else {
			ascii = fmt.Appendf(ascii, `\u%04x`, unit)
		}
	}
	return string(ascii)
}

func formatTime(at env.WallTime) string {
	return time.UnixMilli(int64(at)).UTC().Format("2006-01-02T15:04:05.000Z")
}
