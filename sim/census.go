package sim

import (
	"fmt"
	"slices"
	"strings"

	"geminga/impl/bookie/protocol"
	"geminga/impl/bookie/segment"
	"geminga/impl/meta"
	"geminga/sim/world"
)

// Files of a bookie's write directory.
const (
	identityFile     = "identity"
	identityCopyFile = "identity.copy"
	manifestFile     = "manifest"
	doubtFile        = "damaged"
)

// census compares, at one instant, what metadata promises with the synced bytes on the bookies' disks.
// It asks no server anything.
type census struct {
	store    *world.Store
	ids      []meta.LedgerID // Ascending.
	ledgers  map[meta.LedgerID]meta.Ledger
	holdings map[meta.BookieID]*holding
}

// holding is what one bookie has. Its disks are read when that is first asked.
type holding struct {
	process *process
	files   []heldFile
	entries map[meta.LedgerID]map[meta.EntryID]protocol.Entry
}

type heldFile struct {
	segment.Survey
	name  string
	bytes int64
}

func (f *fleet) takeCensus() (*census, error) {
	c := &census{store: f.servers[0].machine.Metadata(), ledgers: map[meta.LedgerID]meta.Ledger{}, holdings: map[meta.BookieID]*holding{}}
	for _, stored := range c.store.List(meta.LedgersPrefix) {
		id, err := meta.LedgerOfKey(stored.Key)
		if err != nil {
			return nil, err
		}
		if c.ledgers[id], err = meta.DecodeLedger(stored); err != nil {
			return nil, err
		}
		c.ids = append(c.ids, id)
	}
	for _, p := range present(f.bookies) {
		c.holdings[p.bookieID()] = &holding{process: p}
	}
	return c, nil
}

// bookieID is empty while the disk has no identity.
func (p *process) bookieID() meta.BookieID {
	id, _ := segment.InspectIdentity(p.machine.Disk().ReadFile)
	return meta.BookieID(id.Bookie)
}

func (p *process) hasFile(name string) bool {
	return slices.ContainsFunc(p.machine.Disks(), func(d *world.Disk) bool { return slices.Contains(d.Files(), name) })
}

func (h *holding) read() *holding {
	if h.entries != nil {
		return h
	}
	h.entries = map[meta.LedgerID]map[meta.EntryID]protocol.Entry{}
	for _, disk := range h.process.machine.Disks() {
		for _, name := range segmentsOf(disk) {
			content := disk.ReadSynced(name)
			file := heldFile{Survey: segment.Inspect(name, content), name: name, bytes: int64(len(content))}
			h.files = append(h.files, file)
			for _, found := range file.Entries {
				if h.entries[found.Ledger] == nil {
					h.entries[found.Ledger] = map[meta.EntryID]protocol.Entry{}
				}
				h.entries[found.Ledger][found.Entry] = found.Body
			}
		}
	}
	return h
}

func segmentsOf(disk *world.Disk) []string {
	return slices.DeleteFunc(disk.Files(), func(name string) bool { return !segment.IsSegment(name) })
}

// newestSegment is empty if the disk has none.
func newestSegment(disk *world.Disk) string { return slices.Max(append(segmentsOf(disk), "")) }

// checkCopies demands of each ledger a write quorum of bookies that exist and have every entry intact.
func (c *census) checkCopies(ids []meta.LedgerID) error {
	for _, check := range []func(meta.LedgerID, meta.Ledger) error{c.checkPlacement, c.checkEntries} { // The cheap one first.
		for _, id := range ids {
			if record, exists := c.ledgers[id]; exists {
				if err := check(id, record); err != nil {
					return fmt.Errorf("ledger %d (%s) %w", id, record.State, err)
				}
			}
		}
	}
	return nil
}

func (c *census) checkPlacement(_ meta.LedgerID, record meta.Ledger) error {
	for _, fragment := range record.Fragments {
		if distinct := len(slices.Compact(slices.Sorted(slices.Values(fragment.Bookies)))); distinct < record.WriteQuorum {
			return fmt.Errorf("has %d bookies from entry %d on, and should have %d", distinct, fragment.First, record.WriteQuorum)
		}
		for _, bookie := range fragment.Bookies {
			if c.holdings[bookie] == nil {
				return fmt.Errorf("counts on bookie %s, whose disk is gone", bookie)
			}
		}
	}
	return nil
}

func (c *census) checkEntries(id meta.LedgerID, record meta.Ledger) error {
	spans := record.Spans()
	if record.State != meta.LedgerClosed {
		spans = append(spans, meta.Span{Fragment: record.LastFragment(), Last: c.lastStored(id, record)})
	}
	for _, span := range spans {
		for _, bookie := range span.Bookies {
			h := c.holdings[bookie].read()
			for entry, held := span.First, h.entries[id]; entry <= span.Last; entry++ {
				if held[entry] == nil {
					return fmt.Errorf("has no intact copy of entry %d on %s (%s)", entry, h.process.machine.Name(), bookie)
				}
			}
		}
	}
	return nil
}

// lastStored is how far an open ledger is known to be confirmed, or is on an ack quorum without a hole.
func (c *census) lastStored(id meta.LedgerID, record meta.Ledger) meta.EntryID {
	fragment := record.LastFragment()
	last, copies := fragment.First-1, map[meta.EntryID]int{}
	for _, bookie := range fragment.Bookies {
		for _, file := range c.holdings[bookie].read().files {
			for _, found := range file.Entries {
				if found.Ledger == id {
					last = max(last, protocol.Entry(found.Body).Confirmed(found.Entry))
				}
			}
		}
	}
	for ; ; last++ {
		for _, bookie := range fragment.Bookies {
			if c.holdings[bookie].entries[id][last+1] != nil {
				copies[last+1]++
			}
		}
		if copies[last+1] < record.AckQuorum {
			return last
		}
	}
}

// checkBooks demands that metadata has no ledger without a log, and no work left for anyone.
func (c *census) checkBooks() error {
	listed := map[string]bool{}
	for _, stored := range c.store.List("") {
		switch key := stored.Key; {
		case strings.HasPrefix(key, "deletions/"):
			return fmt.Errorf("the deletion %q is still queued", key)
		case strings.HasPrefix(key, meta.RepairsPrefix):
			return fmt.Errorf("the repair %q is still queued", key)
		case strings.Contains(key, "logs/"):
			listed[key[strings.LastIndexByte(key, '/'):]] = true
		}
	}
	for _, id := range c.ids {
		if !listed[meta.LogName("").LinkKey(id)] {
			return fmt.Errorf("no log lists ledger %d", id)
		}
	}
	return nil
}

// checkSpace demands that no segment but the open one is much over twice what is needed of it.
func (c *census) checkSpace(p *process) error {
	const recordAllowance, fileAllowance = 64, 256 // For the index and the summary.
	h := c.holdings[p.bookieID()].read()
	if p.hasFile(doubtFile) {
		return fmt.Errorf("%s still has doubtful ledgers", p.machine.Name())
	}
	filesOf, deleted := h.whereabouts()
	newest := newestSegment(p.machine.Disk())
	for _, file := range h.files {
		var needed int64
		for _, found := range slices.Concat(file.Entries, file.Fences) {
			_, exists := c.ledgers[found.Ledger]
			if !exists && !deleted[found.Ledger] && !p.record.harmed {
				return fmt.Errorf("%s keeps ledger %d, which was deleted", p.machine.Name(), found.Ledger)
			}
			// Damage may have taken a deletion's record, and nothing else permits dropping a ledger.
			if exists || !deleted[found.Ledger] {
				needed += found.Bytes + recordAllowance
			}
		}
		for _, found := range file.Deletions {
			if slices.ContainsFunc(filesOf[found.Ledger], func(other string) bool { return other != file.name }) {
				needed += found.Bytes + recordAllowance
			}
		}
		if open := file.name == newest && needed > 0; !open && file.bytes > 2*needed+min(needed*fileAllowance, fileAllowance) {
			return fmt.Errorf("%s keeps %d bytes in segment %s, and needs %d of them", p.machine.Name(), file.bytes, file.name, needed)
		}
	}
	return nil
}

// whereabouts says which files have records of each ledger, and which ledgers have a deletion.
func (h *holding) whereabouts() (filesOf map[meta.LedgerID][]string, deleted map[meta.LedgerID]bool) {
	filesOf, deleted = map[meta.LedgerID][]string{}, map[meta.LedgerID]bool{}
	for _, file := range h.files {
		for _, found := range slices.Concat(file.Entries, file.Fences) {
			if names := filesOf[found.Ledger]; !slices.Contains(names, file.name) {
				filesOf[found.Ledger] = append(names, file.name)
			}
		}
		for _, found := range file.Deletions {
			deleted[found.Ledger] = true
		}
	}
	return filesOf, deleted
}

func (f *fleet) checkCopies() error {
	c, err := f.takeCensus()
	if err != nil {
		return err
	}
	return c.checkCopies(c.ids)
}

// checkStorage is the storage's half of the guarantee progress. It says what is still amiss.
func (f *fleet) checkStorage() error {
	c, err := f.takeCensus()
	if err != nil {
		return err
	}
	if err := c.checkBooks(); err != nil {
		return err
	}
	if err := c.checkCopies(c.ids); err != nil {
		return err
	}
	for _, p := range present(f.bookies) {
		if err := c.checkSpace(p); err != nil {
			return err
		}
	}
	return nil
}
