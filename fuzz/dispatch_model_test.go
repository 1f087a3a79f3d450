package fuzz

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"geminga/impl/env"
	"geminga/impl/log"
	"geminga/impl/topic/cursor"
	"geminga/impl/topic/delay"
	"geminga/impl/topic/dispatch"
	"geminga/impl/topic/entry"
	"geminga/impl/topic/txn"
)

// delayTick is the most that a delayed entry may be late.
const delayTick = 16

// dispatchMachine is a dispatcher's feed and its plain model: a list of entries, each of which knows
// its unacked members and its holder.
type dispatchMachine struct {
	t          *rapid.T
	dispatcher dispatch.Dispatcher
	shared     *dispatch.Shared // Nil for Exclusive and Failover.
	sharing    dispatch.Sharing
	failover   bool
	partition  int32

	acks    *cursor.Cursor
	claims  txn.Claims
	notDue  delay.Wheel
	now     env.WallTime
	base    log.Offset
	entries []*dispatchEntry
	peers   []*dispatchPeer // In order of joining.
	absent  uint8           // Each bit makes one read find nothing.

	active *dispatchPeer
	next   int // The first entry that the active consumer has not passed.

	perConsumer, perSubscription int64
	paused                       bool
}

type dispatchEntry struct {
	entry.Entry
	slot         dispatch.Slot
	message      int  // Shared by the chunks of one message, and otherwise zero.
	unfinished   bool // A chunk that is not its message's last.
	unacked      uint8
	holder       *dispatchPeer
	redeliveries uint32

	hidden    bool
	claimed   [2]uint8 // The members that each of two transactions has taken.
	delivered int      // How many messages it had when it last went out.
	returned  bool     // By an abort, since then.
}

func (e *dispatchEntry) free() uint8 { return e.unacked &^ e.claimed[0] &^ e.claimed[1] }

func (e *dispatchEntry) waits() bool { return e.free() != 0 && e.holder == nil }

type dispatchPeer struct {
	dispatch.Consumer
	m                          *dispatchMachine
	permits                    int64
	stalled, paused, told, led bool
}

func (m *dispatchMachine) offset(i int) log.Offset { return m.base + log.Offset(i) }

func (m *dispatchMachine) Now() env.WallTime { return m.now }

func (m *dispatchMachine) End() log.Offset { return m.offset(len(m.entries)) }

func (m *dispatchMachine) NotDue(offset log.Offset) bool { return m.notDue.Holds(offset) }

func (m *dispatchMachine) Hidden(offset log.Offset) bool { return m.entries[offset-m.base].hidden }

func (m *dispatchMachine) Free(offset log.Offset) (cursor.Members, bool) {
	return m.claims.Free(offset, m.acks.Unacked(offset))
}

func (m *dispatchMachine) Entry(offset log.Offset) *entry.Entry {
	missing := m.absent&1 != 0
	if m.absent >>= 1; missing {
		return nil
	}
	return &m.entries[offset-m.base].Entry
}

func (m *dispatchMachine) Retire(offset log.Offset) {
	require.Zero(m.t, m.entries[offset-m.base].unacked, "an entry with unacked members was retired")
	m.acks.Ack(offset)
	m.dispatcher.Acked(offset, offset+1)
}

func (m *dispatchMachine) CountRedelivery(offset log.Offset) {
	m.acks.SetRedeliveries(offset, m.acks.Redeliveries(offset)+1)
}

func (p *dispatchPeer) Writable() bool { return !p.stalled }

func (p *dispatchPeer) OnActive(active bool) {
	require.True(p.m.t, p.m.failover, "only Failover says who is active")
	p.told, p.led = true, active
}

func (p *dispatchPeer) ready() bool { return p.permits > 0 && !p.stalled && !p.paused }

func (p *dispatchPeer) Receive(d dispatch.Delivery) {
	m, i := p.m, int(d.Offset-p.m.base)
	e := m.entries[i]
	require.True(m.t, slices.Contains(m.peers, p) && p.ready(), "entry %d went to a consumer that is not ready", i)
	require.True(m.t, e.waits(), "entry %d is hidden, acked, claimed or held", i)
	require.EqualValues(m.t, bits.OnesCount8(e.free()), d.Messages)
	require.Equal(m.t, e.redeliveries, d.Redeliveries)
	if d.Unacked != nil {
		require.Equal(m.t, e.free(), d.Unacked[0]&(1<<e.Messages-1))
	}
	if m.shared == nil {
		require.True(m.t, p == m.active && p.led == m.failover, "entry %d went to a consumer that is not active", i)
		require.Equal(m.t, m.nextForActive(), i)
		m.next = max(m.next, i+1)
	} else {
		m.checkShare(p, i)
		e.holder = p
	}
	e.delivered, e.returned = int(d.Messages), false
	p.permits -= int64(d.Messages)
	m.gauge()
}

func (m *dispatchMachine) checkShare(p *dispatchPeer, i int) {
	e := m.entries[i]
	require.LessOrEqual(m.t, e.Due, m.now, "entry %d is early", i)
	require.True(m.t, slices.Contains(m.takers(e), p), "entry %d went to the wrong consumer", i)
	for j, earlier := range m.entries[:i] {
		if m.related(e, earlier) && earlier.waits() && earlier.Due == 0 {
			m.t.Fatalf("entry %d overtook entry %d", i, j)
		}
	}
}

func (m *dispatchMachine) related(a, b *dispatchEntry) bool {
	if m.sharing.ByKey {
		return a.slot == b.slot
	}
	return a.message != 0 && a.message == b.message
}

// takers are the consumers to which a Shared dispatcher may send an entry now.
func (m *dispatchMachine) takers(e *dispatchEntry) (takers []*dispatchPeer) {
	var holder *dispatchPeer
	for _, other := range m.entries {
		if other.holder != nil && m.related(e, other) && !m.sharing.OutOfOrder {
			holder = other.holder
		}
	}
	for _, p := range m.peers {
		switch {
		case !p.ready(), holder != nil && holder != p:
		case m.sharing.Sticky && !coversSlot(p.Ranges, e.slot):
		case m.sharing.ByKey && !coversSlot(m.shared.Ranges()[&p.Consumer], e.slot):
		case len(takers) == 0 || p.Priority < takers[0].Priority:
			takers = []*dispatchPeer{p}
		case p.Priority == takers[0].Priority:
			takers = append(takers, p)
		}
	}
	return takers
}

func coversSlot(ranges []dispatch.Range, slot dispatch.Slot) bool {
	return slices.ContainsFunc(ranges, func(r dispatch.Range) bool { return r.First <= slot && slot <= r.Last })
}

func (m *dispatchMachine) nextForActive() int {
	for i, e := range m.entries {
		if (i >= m.next || e.returned) && e.free() != 0 && (m.active.Ranges == nil || coversSlot(m.active.Ranges, e.slot)) {
			return i
		}
	}
	return len(m.entries)
}

func (m *dispatchMachine) elect() {
	var best []*dispatchPeer
	for priority := int32(0); len(best) == 0 && len(m.peers) > 0; priority++ {
		best = slices.DeleteFunc(slices.Clone(m.peers), func(p *dispatchPeer) bool { return p.Priority != priority })
	}
	if m.partition >= 0 {
		slices.SortStableFunc(best, func(a, b *dispatchPeer) int { return cmp.Compare(a.Name, b.Name) })
	}
	var chosen *dispatchPeer
	if len(best) > 0 {
		chosen = best[max(int(m.partition), 0)%len(best)]
	}
	if chosen != m.active {
		m.active, m.next = chosen, 0
	}
}

// heldBy counts a consumer's unacked messages, or everyone's for nil.
func (m *dispatchMachine) heldBy(p *dispatchPeer) (messages int64) {
	for _, e := range m.entries {
		if e.holder != nil && !e.unfinished && (p == nil || e.holder == p) {
			messages += int64(min(e.delivered, bits.OnesCount8(e.unacked)))
		}
	}
	return messages
}

func (m *dispatchMachine) gauge() {
	pauses := func(was bool, held, limit int64) bool { return limit > 0 && (held >= limit || was && 2*held > limit) }
	m.paused = pauses(m.paused, m.heldBy(nil), m.perSubscription)
	for _, p := range m.peers {
		p.paused = pauses(p.paused, m.heldBy(p), m.perConsumer)
	}
}

func (m *dispatchMachine) check(t *rapid.T) {
	if m.shared == nil {
		return
	}
	m.gauge()
	if held, paused := m.shared.Unacked(); held != m.heldBy(nil) || paused != m.paused {
		t.Fatalf("the subscription holds %d (paused: %t), want %d (%t)", held, paused, m.heldBy(nil), m.paused)
	}
	var slots dispatch.Slot
	for _, p := range m.peers {
		if held, paused := p.Unacked(); held != m.heldBy(p) || paused != p.paused || p.permits != p.Permits {
			t.Fatalf("a consumer holds %d (paused: %t), want %d (%t)", held, paused, m.heldBy(p), p.paused)
		}
		for _, r := range m.shared.Ranges()[&p.Consumer] {
			slots += r.Last - r.First + 1
		}
	}
	if m.sharing.ByKey && !m.sharing.Sticky && len(m.peers) > 0 {
		require.EqualValues(t, dispatch.Slots, slots)
	}
}

// settle dispatches with every entry at hand, and demands that nothing is left that could move.
func (m *dispatchMachine) settle(t *rapid.T) {
	m.absent = 0
	for turns := 0; m.dispatcher.Dispatch(3); turns++ {
		require.Less(t, turns, 2*len(m.entries), "dispatch does not come to rest")
	}
	for _, p := range m.peers {
		require.True(t, !m.failover || p.told && p.led == (p == m.active), "a consumer does not know its part")
	}
	if m.shared == nil {
		if m.active != nil && m.active.ready() {
			require.Len(t, m.entries, m.nextForActive(), "delivery stalled")
		}
		return
	}
	for i, e := range m.entries {
		if e.waits() && e.Due+delayTick <= m.now && !m.paused && len(m.takers(e)) > 0 {
			t.Fatalf("entry %d is stalled", i)
		}
	}
}
