package sim

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"geminga/impl/env"
	"geminga/impl/meta"
)

// registry reads the bookies' records without asking a server.
func (f *fleet) registry() (bookies []meta.RegisteredBookie) {
	for _, stored := range f.servers[0].machine.Metadata().List(meta.BookiesPrefix) {
		if id, leased, _ := meta.ParseBookieKey(stored.Key); !leased {
			record, _ := meta.Decode[meta.Bookie](stored) // A record that cannot be read fails the servers.
			bookies = append(bookies, meta.RegisteredBookie{Bookie: record, ID: id})
		}
	}
	return bookies
}

// restock is an operator's duty once bookies have left: to add as many as the write quorum needs.
func (f *fleet) restock() {
	registry := f.registry()
	staying := slices.DeleteFunc(present(f.bookies), func(p *process) bool {
		id := p.bookieID()
		i := slices.IndexFunc(registry, func(b meta.RegisteredBookie) bool { return b.ID == id })
		if i < 0 {
			return slices.Contains(p.record.leaving, id)
		}
		return registry[i].State == meta.BookieDraining || registry[i].State == meta.BookieRemoved
	})
	for range countOf(f.settings, writeQuorumKey) - len(staying) {
		f.addBookie("bookie-" + strconv.Itoa(len(f.bookies)+1)).start()
	}
}

// writeOff is the other duty: to decommission the bookies that will not be back, so that no deletion
// waits for them. A bookie that was wiped needs no operator.
func (o *operator) writeOff(t *env.Task) {
	for ; ; t.Sleep(rosterInterval) {
		for _, bookie := range o.fleet.registry() {
			left := slices.ContainsFunc(o.fleet.bookies, func(p *process) bool {
				return p.absent && p.machine.Name()+bookiePort == bookie.Address
			})
			if left && bookie.State != meta.BookieDraining && bookie.State != meta.BookieRemoved {
				if err := o.askToDecommission(t, bookie.ID); err != nil {
					o.fleet.world.Note("operator", "will ask again:", err.Error())
				}
			}
		}
	}
}

// awaitStorage waits until every ledger has its copies and all that nothing needs has been freed.
func (r *run) awaitStorage() error {
	o := r.operator
	o.node = r.world.AddMachine("caretaker").Boot(func(e *env.Env) { e.Root().Go(o.writeOff) })
	return r.awaitDisks("the storage to heal", r.fleet.checkStorage)
}

func (r *run) awaitDisks(what string, check func() error) error {
	var amiss error
	var look func(wait time.Duration)
	look = func(wait time.Duration) { // Ever less often: it reads every disk.
		r.fleet.restock()
		if amiss = check(); amiss != nil {
			r.world.After(wait, func() { look(min(wait*3/2, 20*time.Second)) })
		}
	}
	look(time.Second)
	err := r.await(what, 0, func() bool { return amiss == nil })
	if evidence, timedOut := errors.AsType[stuck](err); timedOut {
		return stuck{evidence.evidence + "\nAt the end, " + amiss.Error() + "."}
	}
	return err
}
