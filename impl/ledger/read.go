package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"sort"

	"geminga/impl/bookie/protocol"
	"geminga/impl/env"
	"geminga/impl/meta"
)

// Read returns confirmed entries from first on: at least one, and then up to last and about
// bytesMax. They are immutable. It tries each copy once. ErrUnavailable is worth a retry; ErrCorrupt
// means that every copy answered and none was intact.
func (l *Ledger) Read(t *env.Task, first, last meta.EntryID, bytesMax int) ([][]byte, error) {
	loan, err := l.Borrow(t, first, last, bytesMax)
	return loan.Entries, err
}

// Borrow is Read for a caller that will give the entries back to the client.
func (l *Ledger) Borrow(t *env.Task, first, last meta.EntryID, bytesMax int) (Loan, error) {
	if first < 0 || first > last || int64(first) >= l.entries {
		return Loan{}, fmt.Errorf("read entries %d to %d of ledger %d: it has %d confirmed", first, last, l.id, l.entries)
	}
	if l.client.env.Buggify("ledger: read a single entry") {
		last = first
	}
	for {
		_, end := l.fragmentOf(first)
		asked := l.copiesOf(first)
		found, err := l.client.readAny(t, asked, l.id, first, min(last, end), bytesMax)
		if err == nil {
			return Loan{Entries: payloadsOf(found), body: found.Body}, nil
		}
		if failure := l.refreshFragments(t); failure != nil {
			return Loan{}, fmt.Errorf("read entry %d of ledger %d: %w, after: %s", first, l.id, failure, err.Error())
		}
		if !slices.ContainsFunc(l.copiesOf(first), func(p *peer) bool { return !slices.Contains(asked, p) }) {
			return Loan{}, err
		}
		l.client.env.Mark("ledger: a reader followed copies that had moved")
	}
}

// fragmentOf returns the fragment of a confirmed entry, and the last confirmed entry in it.
func (l *Ledger) fragmentOf(entry meta.EntryID) (fragment meta.Fragment, last meta.EntryID) {
	fragments := l.record.Fragments
	next := sort.Search(len(fragments), func(i int) bool { return fragments[i].First > entry })
	if last = meta.EntryID(l.entries - 1); next < len(fragments) {
		last = min(last, fragments[next].First-1)
	}
	return fragments[next-1], last
}

// refreshFragments learns where repair has put copies. It asks once, because the bookies may well be
// back before the metadata store is. The state stays: a writer must not take another's close for its own.
func (l *Ledger) refreshFragments(t *env.Task) error {
	stored, err := env.Await(t, func(done func([]env.KeyValue, error)) {
		l.client.env.Meta.Get(t.Scope(), []string{meta.LedgerKey(l.id)}, done)
	})
	if err != nil {
		return fmt.Errorf("%w, nor is the ledger's record (%s)", ErrUnavailable, err.Error())
	}
	record, err := decodeRecord(stored[0])
	if err == nil && stored[0].Revision > l.revision {
		l.record.Fragments, l.record.Gaps, l.record.Holders = record.Fragments, record.Gaps, record.Holders
		l.revision = stored[0].Revision
	}
	return err
}

// readAny asks the bookies in turn for entries from first on. It asks the next without giving up on
// one that is slow.
func (c *Client) readAny(t *env.Task, copies []*peer, id meta.LedgerID, first, last meta.EntryID, bytesMax int) (protocol.Message, error) {
	p := c.newPoll(t, protocol.Message{Header: protocol.Header{
		Kind: protocol.Read, Ledger: id, First: first, Last: last,
		BytesMax: uint32(min(max(bytesMax, 0), protocol.BodyBytesMax)),
	}})
	defer p.close()
	var failures []answer
	verdict := ErrCorrupt
	for len(copies) > 0 || p.pending > 0 {
		if len(copies) > 0 {
			p.ask(copies[0])
			if copies = copies[1:]; !p.answeredWithin(t, c.config.SlowRead) {
				c.env.Mark("ledger: a copy was slow to read")
				continue
			}
		}
		a := p.next(t)
		if a.is(protocol.OK) {
			p.noteOutrun(a.from)
			return a.Message, nil
		}
		c.env.Mark("ledger: a copy could not be read")
		if failures = append(failures, a); a.err != nil || a.Status == protocol.Refused {
			verdict = ErrUnavailable
		}
	}
	return protocol.Message{}, fmt.Errorf("read entry %d of ledger %d: %w: %v", first, id, verdict, failures)
}

// copiesOf returns the bookies to ask for an entry. It has one writer and one content, so the last
// resort is any holder: that may have been named once, or be a spare that lacks some other entry.
func (l *Ledger) copiesOf(entry meta.EntryID) []*peer {
	fragment, _ := l.fragmentOf(entry)
	copies := l.rankCopies(fragment, entry)
	for _, id := range l.record.Holders {
		if p := l.client.peer(id); p.answering() && !slices.Contains(copies, p) {
			copies = append(copies, p)
		}
	}
	return copies
}

// rankCopies puts the likeliest bookie first. The order is otherwise steady, so that one bookie's
// cache and read-ahead serve a reader.
func (l *Ledger) rankCopies(fragment meta.Fragment, entry meta.EntryID) []*peer {
	doubt := func(p *peer) int {
		inGap := func(g meta.Gap) bool { return g.Bookie == p.id && g.First <= entry && entry <= g.Last }
		switch {
		case p.failing || slices.ContainsFunc(l.record.Gaps, inGap):
			return 2
		case p.avoided() || !p.live || l.client.env.Now() < p.slowUntil:
			return 1
		}
		return 0
	}
	copies := l.client.peersOf(fragment.Bookies)
	slices.SortStableFunc(copies, func(a, b *peer) int { return cmp.Compare(doubt(a), doubt(b)) })
	return copies
}

func payloadsOf(m protocol.Message) [][]byte {
	payloads := make([][]byte, 0, m.Last-m.First+1)
	for entry, rest := protocol.Cut(m.Body); entry != nil; entry, rest = protocol.Cut(rest) {
		payloads = append(payloads, entry.Payload())
	}
	return payloads
}
