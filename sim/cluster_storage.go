package sim

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"geminga/impl/bookie/protocol"
	"geminga/impl/bookie/segment"
	"geminga/impl/env"
	"geminga/impl/meta"
	"geminga/sim/world"
)

// Storage is what is wrong with the bookies' disks. A cluster that has been left in peace for long
// enough has neither error.
type Storage struct {
	// Missing is a copy that should be there and cannot be read, or a bookie that is in doubt.
	Missing error
	// Wasted is space that nothing needs: a deleted ledger, or a segment that is mostly dead.
	Wasted error
}

// InspectStorage takes a census in which only the bookies that are running count. No time passes.
func (c *Cluster) InspectStorage() (found Storage) {
	census, err := c.fleet.takeCensus()
	if err != nil {
		return Storage{Missing: err}
	}
	for _, p := range present(c.fleet.bookies) {
		id := p.bookieID()
		if !p.machine.Running() || !census.store.Get(meta.BookieKey(id)).Exists() { // A decommissioned one may run on.
			delete(census.holdings, id)
			continue
		}
		found.Missing = errors.Join(found.Missing, census.checkServed(census.holdings[id].read()))
		found.Wasted = errors.Join(found.Wasted, census.checkSpace(p))
	}
	found.Missing = errors.Join(found.Missing, census.checkCopies(census.ids))
	return found
}

// AwaitSoundStorage lets time pass until no copy is missing and no space is wasted.
func (c *Cluster) AwaitSoundStorage() {
	c.t.Helper()
	const interval = 5 * time.Second
	for waited := time.Duration(0); ; waited += interval {
		found := c.InspectStorage()
		if found.Missing == nil && found.Wasted == nil {
			return
		}
		if waited >= progressBound {
			c.t.Fatalf("after %v:\n%v", waited, errors.Join(found.Missing, found.Wasted))
		}
		c.Advance(interval)
	}
}

// checkServed demands that a store can find and read what the census saw in its files. It opens a copy of
// the disks in a world of its own, so it changes nothing. That is too slow for every run of a campaign.
func (c *census) checkServed(h *holding) (err error) {
	original := h.process.machine
	w := world.New(1, world.Options{})
	defer w.Close()
	twin := w.AddMachine(original.Name())
	for i, disk := range original.Disks() {
		if i > 0 {
			twin.AddLedgerDisk()
		}
		for _, name := range disk.Files() {
			twin.Disks()[i].WriteFile(name, disk.ReadFile(name))
		}
	}
	config := segment.DefaultConfig()
	config.GroupBytes, config.ReserveBytes = 4<<10, 1
	config.MoveDelay, config.ReclaimDelay = 24*time.Hour, 24*time.Hour
	loop := twin.Boot(nil)
	ran := loop.RunTask(time.Hour, func(t *env.Task) {
		var store *segment.Store
		if store, err = segment.Open(t, loop.Env, config, unheard{}); err == nil {
			err = c.readBack(t, store, h)
		}
	})
	if err = errors.Join(ran, err); err != nil {
		return fmt.Errorf("%s: %w", original.Name(), err)
	}
	return nil
}

func (c *census) readBack(t *env.Task, store *segment.Store, h *holding) error {
	if store.Damaged() {
		return errors.New("it has lost records, and is in doubt about its ledgers")
	}
	for _, id := range c.ids {
		for _, entry := range slices.Sorted(maps.Keys(h.entries[id])) {
			read, err := store.Read(t, id, entry, entry, 1<<20)
			if err != nil {
				return fmt.Errorf("read entry %d of ledger %d: %w", entry, id, err)
			}
			if !(protocol.Message{Header: protocol.Header{Ledger: id, First: entry, Last: entry}, Body: read[0]}).Intact() {
				return fmt.Errorf("entry %d of ledger %d fails its writer's checksum", entry, id)
			}
		}
	}
	return nil
}

// unheard ignores what an inspected store has to say: its reads tell the same.
type unheard struct{}

func (unheard) OnSynced(segment.Sequence)   {}
func (unheard) OnFailed(error)              {}
func (unheard) OnDamaged(segment.Damage)    {}
func (unheard) OnFullness(segment.Fullness) {}
