package sim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"geminga/sim/workload"
	"geminga/sim/world"
)

// Kinds of fault that are made of the world's own, or counted beside them.
const (
	CleanStop           world.FaultKind = "clean-stop"
	PowerLossOfAll      world.FaultKind = "power-loss-of-all"
	PausePastLease      world.FaultKind = "pause-past-lease"
	CrashDuringRecovery world.FaultKind = "crash-during-recovery"
	ClientCrash         world.FaultKind = "client-crash"
	CrashAtMark         world.FaultKind = "crash-at-mark"
	BookieLost          world.FaultKind = "bookie-lost"
	BookieJoins         world.FaultKind = "bookie-joins"
	BrokerJoins         world.FaultKind = "broker-joins"
	Decommission        world.FaultKind = "decommission"
)

// Incident is faults that follow each other. Incidents overlap freely.
type Incident struct {
	// At counts from the start of the clients' scripts.
	At Duration `json:"at"`
	// Mark, if set, makes the incident a trap. It then begins in the very turn in which a server or
	// client reaches that mark for the first time after At, or not at all if faults stop first.
	Mark  string `json:"mark,omitempty"`
	Steps []Step `json:"steps"`
}

func sortByTime(incidents []Incident) {
	slices.SortStableFunc(incidents, func(a, b Incident) int { return cmp.Compare(a.At, b.At) })
}

// Step is one fault.
type Step struct {
	// After is the wait since the step before began. When, if set, is then waited for too.
	After Duration        `json:"after,omitempty"`
	When  Trigger         `json:"when,omitempty"`
	Kind  world.FaultKind `json:"kind"`
	// On and Peers hold names of machines, or of the groups below.
	On    []string `json:"on,omitempty"`
	Peers []string `json:"peers,omitempty"`
	// For is how long the fault lasts, or how long the process stays down.
	For Duration `json:"for,omitempty"`
	// Amount is a delay, a clock's offset, or what a drifting clock gains in a second.
	Amount Duration `json:"amount,omitempty" range:"-87600h..87600h"`
	// Bytes is how many rot, or stay free on a full disk. A read error that has any is one bad sector.
	Bytes int64 `json:"bytes,omitempty" range:"0..1099511627776"`
}

// Trigger is a moment at which a fault does the most harm. A step that has waited
// triggerPatience for it goes ahead anyway.
type Trigger string

// The triggers. Only servers set them off, and a step on one server waits for that very server, unless
// the trigger needs a disk and it has none.
const (
	OnMark            Trigger = "mark" // The rarer the mark, the likelier.
	OnMetadataWrite   Trigger = "metadata-write"
	OnMetadataDelete  Trigger = "metadata-delete" // A write that cannot be undone.
	OnDiskWrite       Trigger = "disk-write"
	OnDirectoryChange Trigger = "directory-change"
)

func triggers() []Trigger {
	return []Trigger{OnMark, OnMetadataWrite, OnMetadataDelete, OnDiskWrite, OnDirectoryChange}
}

// Groups of machines that are known only as a plan runs.
const (
	groupOwner     = "@owner"     // The broker that wrote last when the incident began.
	groupSuccessor = "@successor" // The one that wrote last, of the other brokers.
	groupTripper   = "@tripper"   // The machine that last set off one of the incident's triggers.
)

// injectedKinds are the kinds that a step can have.
func injectedKinds() []world.FaultKind {
	return append(passingKinds(), world.BitRot, world.MisdirectedWrite, world.ReadError, world.FailedSync, world.FullDisk,
		world.NoDescriptors, world.LostFile, world.Wipe, BookieLost, Decommission, BookieJoins, BrokerJoins)
}

// destroysData includes read errors, which a restart cannot tell from loss.
func destroysData(kind world.FaultKind) bool {
	return slices.Contains([]world.FaultKind{world.BitRot, world.MisdirectedWrite, world.ReadError, world.LostFile, world.Wipe, BookieLost}, kind)
}

// passingKinds are those that leave the disks and the set of servers as they are.
func passingKinds() []world.FaultKind {
	return []world.FaultKind{
		world.SlowNetwork, world.Reset, world.BlackHole, world.OneWayPartition, world.Partition, world.LateData,
		world.SlowDisk, world.Kill, world.PowerLoss, world.Pause, CleanStop,
		world.LostReply, world.LateRequest, world.MetadataOutage, world.MetadataCutOff, world.SlowMetadata,
		world.LeaseExpiry, world.LateWatch, world.CompactedWatch,
		world.ClockDrift, world.ClockSkew, world.ClockJump, world.CacheUnreliable,
	}
}

// actionKinds are the faults that the workload brings about.
func actionKinds() (kinds []world.FaultKind) {
	for _, kind := range workload.ActionKinds() {
		kinds = append(kinds, world.FaultKind(kind))
	}
	return kinds
}

// faultKinds lists every kind that a result can count: those that plans inject, and those that
// follow from them or from a healthy network.
func faultKinds() []world.FaultKind {
	return append(slices.Concat(injectedKinds(), actionKinds()),
		world.SplitWrite, world.MergedWrite, world.FullBuffer, world.LostWrite, world.TornWrite,
		world.LostDirectoryEntry, PowerLossOfAll, PausePastLease, CrashDuringRecovery, ClientCrash, CrashAtMark)
}

// skew is how far the step can move a wall clock.
func (s Step) skew() time.Duration {
	amount := time.Duration(s.Amount).Abs()
	switch s.Kind {
	case world.ClockJump, world.ClockSkew:
		return amount + time.Millisecond
	case world.ClockDrift:
		return time.Duration(float64(amount)*time.Duration(s.For).Seconds()) + 2*time.Millisecond
	default:
		return 0
	}
}

func (s Step) validate(names roster) error {
	if !slices.Contains(injectedKinds(), s.Kind) {
		return fmt.Errorf("kind: %q is not one of %v", s.Kind, injectedKinds())
	}
	if s.When != "" && !slices.Contains(triggers(), s.When) {
		return fmt.Errorf("when: %q is not one of %v", s.When, triggers())
	}
	if s.Amount < 0 && !slices.Contains([]world.FaultKind{world.ClockDrift, world.ClockSkew, world.ClockJump}, s.Kind) {
		return errors.New("amount: only a clock's may be negative")
	}
	if len(s.On) == 0 && s.Kind != world.MetadataOutage && s.Kind != world.CompactedWatch {
		return errors.New("on: it names no machine")
	}
	known := append(names.everyone(), groupOwner, groupSuccessor, groupTripper)
	if slices.Contains(passingKinds(), s.Kind) {
		known = append(known, names.abroad...)
	}
	for i, name := range slices.Concat(s.On, s.Peers) {
		if !slices.Contains(known, name) {
			field := "peers"
			if i < len(s.On) {
				field = "on"
			}
			return fmt.Errorf("%s: %q is not one of %v", field, name, known)
		}
	}
	return nil
}
