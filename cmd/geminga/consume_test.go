package main

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestConsumeGoesOnWhereItStopped(t *testing.T) {
	term := newTerminal(t)
	require.Equal(t, "2 messages confirmed\n", term.succeeds("", "produce t -m a,b -m c"))
	term.succeeds("d\r\ne", "produce t")
	require.Equal(t, "a,b\n", term.succeeds("", "consume t -s s --position earliest -n 1"))
	require.Equal(t, "c\nd\ne\n", term.succeeds("", "consume t -s s -n 3"))
	require.Empty(t, term.succeeds("", "consume t -s s --timeout 50ms"))
	require.Contains(t, term.fails(exitFailure, "", "consume t -s new -n 1 --timeout 50ms"), "got 0 of 1 message")
}

func TestConsumeAcksNothingThatItCouldNotPrint(t *testing.T) {
	term := newTerminal(t)
	term.succeeds("a\n", "produce t")
	reader, closedOutput := io.Pipe()
	require.NoError(t, reader.Close())
	code, stderr := term.runWith(nil, closedOutput, "consume t -s s --position earliest")
	require.Equal(t, exitFailure, code)
	require.Contains(t, stderr, "write standard output")
	require.Equal(t, "a\n", term.succeeds("", "consume t -s s -n 1"))
}

func TestConsumeGoesOnInsideABatch(t *testing.T) {
	term := newTerminal(t)
	term.succeeds("", "produce t --batch 2 -m a -m b")
	require.Equal(t, "a\n", term.succeeds("", "consume t -s s --position earliest -n 1"))
	require.Equal(t, "b\n", term.succeeds("", "consume t -s s -n 1"))
}

func TestConsumeReadsTheCompactedView(t *testing.T) {
	term := newTerminal(t)
	term.succeeds("", "consume t -s plain --timeout 1ms")
	term.succeeds("", "produce t --key tea -m 3 -m 4")
	term.callAdmin(http.MethodPut, "t/compaction", "")
	for !strings.Contains(term.callAdmin(http.MethodGet, "t/compaction", ""), "SUCCESS") {
		time.Sleep(10 * time.Millisecond)
	}
	term.succeeds("", "produce t --key tea -m 5")
	require.Equal(t, "4\n5\n", term.succeeds("", "consume t -s view --read-compacted --position earliest -n 2"))
	require.Equal(t, "3\n4\n5\n", term.succeeds("", "consume t -s plain -n 3"))
	require.Contains(t, term.fails(exitUsage, "", "consume t -s s --read-compacted --type shared"), "--read-compacted")
}

func TestOnlySharedTypesWaitForADelayedMessage(t *testing.T) {
	term := newTerminal(t)
	term.succeeds("", "produce t --delay 1h -m later")
	term.succeeds("", "produce t -m now")
	require.Equal(t, "now\n", term.succeeds("", "consume t -s s --type shared --position earliest -n 1"))
	require.Equal(t, "later\n", term.succeeds("", "consume t -s f --type failover --position earliest -n 1"))
	require.Contains(t, term.fails(exitUsage, "", "consume t -s s --type other"), "--type")
}

func TestConsumeAsJSON(t *testing.T) {
	term := newTerminal(t)
	term.succeeds("<a>\n\xff\n", "produce t -k key -p name=x=y")
	decoder := json.NewDecoder(strings.NewReader(term.succeeds("", "consume t -s s --position earliest -n 2 --json")))
	var text, binary messageJSON
	require.NoError(t, decoder.Decode(&text))
	require.NoError(t, decoder.Decode(&binary))
	require.Equal(t, new("<a>"), text.Value)
	require.Equal(t, new("key"), text.Key)
	require.Equal(t, map[string]string{"name": "x=y"}, text.Properties)
	require.Nil(t, binary.Value)
	require.Equal(t, []byte{0xff}, binary.ValueBase64)
	require.NotEqual(t, text.ID, binary.ID)
}
