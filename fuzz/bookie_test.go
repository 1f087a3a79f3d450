package fuzz

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"geminga/impl/bookie/protocol"
	"geminga/impl/env"
	"geminga/impl/meta"
	"geminga/sim"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A stream of bookie messages, with its checksums made right, decodes alike however it is split. A simulated bookie
// that is sent it answers each request once or hangs up, returns only intact entries, and goes on serving its broker.
func FuzzBookieProtocol(f *testing.F) {
	var all []byte
	for i, header := range []protocol.Header{
		{Kind: protocol.Add, Ledger: 1, First: 5, Last: 6},
		{Kind: protocol.Read, Ledger: 1, First: 0, Last: 9, BytesMax: 1000},
		{Kind: protocol.Read, Ledger: 1, First: protocol.Newest, Last: protocol.Newest, Recovery: true},
		{Kind: protocol.Copy, Ledger: 2, First: 0, Last: 0, Essential: true},
		{Kind: protocol.Check, Ledger: 1, First: 0, Last: 100},
		{Kind: protocol.Add, Ledger: 900, First: 0, Last: 0},
	} {
		var body []byte
		for id := header.First; header.Kind.Stores() && id <= header.Last; id++ {
			var prefix protocol.Prefix
			prefix.Fill(header.Ledger, id, id-1, 5, []byte("entry"))
			body = append(append(body, prefix[:]...), "entry"...)
		}
		header.Tag = uint64(i)
		message := append(header.Append(nil, len(body)), body...)
		require.Equal(f, message, resealMessages(message))
		f.Add(message, uint8(i))
		all = append(all, message...)
	}
	f.Add(all, uint8(50))
	f.Add(protocol.Identity{Cluster: "c", Bookie: "b"}.Hello(), uint8(0))
	f.Fuzz(func(t *testing.T, stream []byte, pieceBytes uint8) {
		decodeMessages(t, stream, 1+int(pieceBytes))
		stream = resealMessages(stream)
		requireBookieAnswers(t, stream, decodeMessages(t, stream, 1+int(pieceBytes)))
	})
}

func resealMessages(stream []byte) []byte {
	const checksumAt = protocol.HeaderBytes - crc32.Size
	order, sealed := binary.LittleEndian, bytes.Clone(stream)
	for rest := sealed; len(rest) >= protocol.HeaderBytes; {
		order.PutUint32(rest[checksumAt:], crc32.Checksum(rest[:checksumAt], castagnoli))
		end := min(protocol.HeaderBytes+int(order.Uint32(rest[4:])), len(rest))
		resealEntries(rest[protocol.HeaderBytes:end], meta.LedgerID(order.Uint64(rest[16:])), meta.EntryID(order.Uint64(rest[24:])))
		rest = rest[end:]
	}
	return sealed
}

func resealEntries(body []byte, ledger meta.LedgerID, id meta.EntryID) {
	for entry, rest := protocol.Cut(body); entry != nil; entry, rest = protocol.Cut(rest) {
		(*protocol.Prefix)(entry).Fill(ledger, id, entry.Confirmed(id), entry.BytesThrough(), entry.Payload())
		id++
	}
}

// decodeMessages returns the headers of the messages before any error.
func decodeMessages(t *testing.T, stream []byte, pieceBytes int) (headers []protocol.Header) {
	decode := func(pieceBytes int) (encoded []byte, err error) {
		var decoder protocol.Decoder
		headers = nil
		for piece := range slices.Chunk(stream, pieceBytes) {
			if err == nil {
				err = decoder.Feed(piece, func(m protocol.Message) error {
					headers, encoded = append(headers, m.Header), append(m.Append(encoded, len(m.Body)), m.Body...)
					return nil
				})
			}
		}
		return encoded, err
	}
	requireAllocatesAtMost(t, 100*len(stream), func() {
		want, wantErr := decode(len(stream) + 1)
		require.True(t, bytes.HasPrefix(stream, want), "the messages do not encode as they came")
		got, gotErr := decode(pieceBytes)
		require.Equal(t, want, got)
		if require.Equal(t, wantErr, gotErr); gotErr != nil {
			require.ErrorIs(t, gotErr, protocol.ErrMalformed)
		}
	})
	return headers
}

func requireBookieAnswers(t *testing.T, stream []byte, requests []protocol.Header) {
	c := sim.NewCluster(t, sim.Options{Bookies: 1, Settings: []string{"managedLedgerDefaultWriteQuorum=1", "managedLedgerDefaultAckQuorum=1"}})
	c.Publish("a", "so that there are ledgers")
	store := c.World().Metadata()
	identity := protocol.Identity{Cluster: must(meta.Decode[meta.Cluster](store.Get(meta.ClusterKey))).ID}
	identity.Bookie, _, _ = meta.ParseBookieKey(store.List(meta.BookiesPrefix)[0].Key)

	peer := &bookiePeer{}
	c.Do("write to the bookie", func(task *env.Task, e *env.Env) error {
		conn, err := env.Await(task, func(done func(env.Conn, error)) { e.Net.Dial(task.Scope(), "bookie-1:3181", done) })
		if err == nil {
			conn.Start(task.Scope(), peer)
			conn.Write(append(identity.Hello(), stream...))
		}
		return err
	})
	c.Advance(time.Second + time.Duration(len(requests))*10*time.Millisecond)

	var asked, answered []uint64
	for _, request := range requests {
		asked = append(asked, request.Tag)
	}
	require.NoError(t, new(protocol.Decoder).Feed(peer.heard, func(m protocol.Message) error {
		if m.Kind.IsReply() {
			answered = append(answered, m.Tag)
		}
		require.Equal(t, m.Kind == protocol.Hello || m.Kind == protocol.Entries && m.Status == protocol.OK, m.Intact(), "%+v", m)
		return nil
	}))
	if require.Subset(t, asked, answered); !peer.closed {
		require.ElementsMatch(t, asked, answered)
	}
	reader := c.Subscribe("b", "s")
	c.Publish("b", "served")
	require.Equal(t, []string{"served"}, reader.Receive(1))
}

type bookiePeer struct {
	heard  []byte
	closed bool
}

func (p *bookiePeer) OnData(data []byte) { p.heard = append(p.heard, data...) }

func (p *bookiePeer) OnDrained() {}

func (p *bookiePeer) OnClosed(error) { p.closed = true }
