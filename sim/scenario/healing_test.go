package scenario

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"geminga/impl/broker"
	"geminga/impl/env"
	"geminga/impl/meta"
	"geminga/impl/policy"
	"geminga/impl/wire"
	"geminga/sim"
)

func beginWithBookies(t *testing.T, bookies int, settings ...string) *story {
	t.Helper()
	settings = append([]string{noCache, neverIdle, "segmentBytes=16KiB", "managedLedgerMaxEntriesPerLedger=10"}, settings...)
	return &story{Cluster: sim.NewCluster(t, sim.Options{Bookies: bookies, Settings: settings}), t: t, topic: "orders", clientVersion: "story"}
}

// backlog publishes values of about a kilobyte for "billing", and leaves the last ledger open.
func (s *story) backlog(count int) (values []string) {
	s.subscribe()
	for i := range count {
		values = append(values, fmt.Sprintf("<%s %d>", s.topic, i)+strings.Repeat("x", 1000))
	}
	s.publish(values...)
	return values
}

func (s *story) bookies() (all []meta.RegisteredBookie) {
	s.Administer(s.Brokers()[0], "list the bookies", func(t *env.Task, a *broker.Admin) (err error) {
		all, err = a.Bookies(t)
		return err
	})
	return all
}

func (s *story) bookie(name string) meta.RegisteredBookie {
	all := s.bookies()
	return all[slices.IndexFunc(all, func(b meta.RegisteredBookie) bool { return strings.HasPrefix(b.Address, name+":") })]
}

func (s *story) underReplicated() (count int) {
	s.Administer(s.Brokers()[0], "count ledgers", func(t *env.Task, a *broker.Admin) error {
		count = a.UnderReplicated(t)
		return nil
	})
	return count
}

func (s *story) awaitForgotten(id meta.BookieID) {
	s.Await("the bookie is dropped", func() bool { return !s.World().Metadata().Get(meta.BookieKey(id)).Exists() })
	require.Empty(s.t, s.World().Metadata().List(meta.DeletionsPrefix(id)))
}

func (s *story) rot(bookie, value string) {
	disk := s.Machine(bookie).Disk()
	for _, name := range disk.Files() {
		if at := bytes.Index(disk.ReadFile(name), []byte(value)); at >= 0 {
			require.NotNil(s.t, disk.Rot(name, int64(at), 4))
			return
		}
	}
	require.FailNow(s.t, bookie+" does not have the value")
}

func (s *story) requireOnlyCopyServes(bookie string, values []string) {
	s.Crash(slices.DeleteFunc(s.Bookies(), func(name string) bool { return name == bookie })...)
	require.Equal(s.t, values, s.consumer(exclusive).receive(len(values)))
}

func TestALostBookiesCopiesAreMadeElsewhereAndItMayComeBack(t *testing.T) {
	s := beginWithBookies(t, 4)
	values := s.backlog(55)
	s.Crash("bookie-1")
	s.Advance(50 * time.Second)
	require.Error(t, s.InspectStorage().Missing, "a bookie that may only be restarting is waited for")

	s.AwaitSoundStorage()
	require.Equal(t, meta.BookieLost, s.bookie("bookie-1").State)
	s.consumer(exclusive).receiveAndAck(values)
	s.Advance(10 * time.Second)
	require.Zero(t, s.underReplicated())
	s.Restart("bookie-1")
	require.Equal(t, meta.BookieActive, s.bookie("bookie-1").State)
	s.AwaitSoundStorage() // It has heard of the deletions.
}

func (c *consumer) receiveAndAck(values []string) {
	require.Equal(c.story.t, values, c.receive(len(values)))
	c.ackThrough(values[len(values)-1])
}

func TestAWipedBookieIsRefilledAndItsOldIdIsForgotten(t *testing.T) {
	s := beginWithBookies(t, 3)
	values := s.backlog(55)
	old := s.bookie("bookie-2").ID
	s.Crash("bookie-2")
	s.Machine("bookie-2").Disk().Wipe()
	s.Restart("bookie-2")
	s.AwaitSoundStorage()
	s.awaitForgotten(old)
	s.requireOnlyCopyServes("bookie-2", values)
}

func TestABookieThatWasRemovedWhileAwayRefusesToStart(t *testing.T) {
	s := beginWithBookies(t, 4, "lostBookieRecoveryDelay=5", "lostBookieRemovalDelaySeconds=30")
	s.backlog(55)
	old := s.bookie("bookie-1").ID
	s.Crash("bookie-1")
	s.awaitForgotten(old)
	s.Advance(time.Second)
	require.NoError(t, s.InspectStorage().Missing)
	s.Start("bookie-1")
	s.Advance(5 * time.Second)
	require.Len(t, s.bookies(), 3)
	require.Greater(t, s.Machine("bookie-1").Disk().Used(), int64(10_000), "nothing is deleted for want of a record")
}

func TestTheScrubFindsRotAndPeersRepairIt(t *testing.T) {
	s := beginWithBookies(t, 3, "scrubIntervalSeconds=10")
	values := s.backlog(55)
	s.Advance(time.Second)
	s.rot("bookie-1", values[3])
	s.rot("bookie-2", values[4])
	s.rot("bookie-3", values[4])
	require.Error(t, s.InspectStorage().Missing)
	s.AwaitSoundStorage()
	s.requireOnlyCopyServes("bookie-3", values)
}

func TestAnEntryWithNoIntactCopyIsReportedAndNotSkipped(t *testing.T) {
	s := beginWithBookies(t, 3)
	values := s.backlog(25)
	s.Advance(time.Second)
	for _, name := range s.Bookies() {
		s.rot(name, values[3])
	}
	require.Equal(t, values[:3], s.consumer(exclusive).drain())
	s.Advance(10 * time.Second)
	require.Positive(t, s.World().Marks()["bookie: damage has no intact copy anywhere"])
	require.True(t, s.bookie("bookie-1").Liveness.Damaged)
}

func TestABookieThatLostASegmentRepairsItAndEndsItsDoubt(t *testing.T) {
	s := beginWithBookies(t, 3)
	values := s.backlog(55)
	s.Advance(15 * time.Second)
	s.Crash("bookie-1")
	disk := s.Machine("bookie-1").Disk()
	disk.RemoveFile(disk.Files()[1])
	s.Restart("bookie-1")
	require.True(t, s.bookie("bookie-1").Liveness.Damaged)
	s.AwaitSoundStorage()
	s.Advance(time.Second)
	require.False(t, s.bookie("bookie-1").Liveness.Damaged)
	s.unload()
	require.Equal(t, values, s.consumer(exclusive).receive(len(values)))
}

func TestADecommissionedBookieIsEmptiedWithoutDisturbingClients(t *testing.T) {
	s := beginWithBookies(t, 4)
	values := s.backlog(55)
	p := s.producer("steady")
	leaving := s.bookie("bookie-3")
	s.Administer("broker-1", "decommission", func(task *env.Task, a *broker.Admin) error {
		id, err := a.Decommission(task, leaving.Address)
		if err != nil {
			return err
		}
		if _, err := a.Decommission(task, "bookie-1:3181"); !errors.Is(err, broker.ErrInUse) {
			return fmt.Errorf("a second decommission, which leaves too few, gave %w", err)
		}
		return a.AwaitDecommission(task, id)
	})
	s.awaitForgotten(leaving.ID)
	s.Crash("bookie-3")
	require.NoError(t, s.InspectStorage().Missing)
	p.publish("after")
	require.Equal(t, append(values, "after"), s.consumer(exclusive).drain())
}

func TestADecommissionLeavesEveryAffinityAWriteQuorum(t *testing.T) {
	s := beginWithBookies(t, 5)
	for i, name := range s.Bookies() {
		s.SetGroup(name, []string{"gold", "gold", "gold", "iron", "iron"}[i])
	}
	s.Restart(s.Bookies()...)
	s.Advance(10 * time.Second)
	decommissionUnder := func(affinity policy.BookieAffinity, address string) (refusal error) {
		s.Administer("broker-1", "decommission", func(task *env.Task, a *broker.Admin) error {
			err := a.ChangeNamespacePolicies(task, wire.DefaultNamespace, func(set *policy.Set) { set.BookieAffinity = &affinity })
			_, refusal = a.Decommission(task, address)
			return err
		})
		return refusal
	}
	refusal := decommissionUnder(policy.BookieAffinity{Primary: "gold"}, "bookie-1:3181")
	require.ErrorIs(t, refusal, broker.ErrInUse)
	require.ErrorContains(t, refusal, wire.DefaultNamespace)
	require.NoError(t, decommissionUnder(policy.BookieAffinity{Primary: "gold"}, "bookie-5:3181"))
	require.NoError(t, decommissionUnder(policy.BookieAffinity{Primary: "gold", Secondary: "iron"}, "bookie-1:3181"))
}

func TestADecommissionCanBeCalledOff(t *testing.T) {
	s := beginWithBookies(t, 4, "replicationRateByBytes=1KiB")
	s.backlog(55)
	s.Administer("broker-1", "decommission, and think better of it", func(task *env.Task, a *broker.Admin) error {
		id, err := a.Decommission(task, "bookie-3:3181")
		task.Sleep(5 * time.Second)
		return errors.Join(err, a.Recommission(task, string(id)))
	})
	s.Advance(time.Minute)
	require.Equal(t, meta.BookieActive, s.bookie("bookie-3").State)
	require.Zero(t, s.underReplicated())
	require.NoError(t, s.InspectStorage().Missing)
}

func TestCopiesGoToDistinctRacksAlsoWhenABookieIsReplaced(t *testing.T) {
	s := beginWithBookies(t, 6, "lostBookieRecoveryDelay=15")
	for i, name := range s.Bookies() {
		s.SetRack(name, fmt.Sprint("rack-", i/2))
		s.Restart(name)
	}
	s.Advance(15 * time.Second)
	racks := map[meta.BookieID]string{}
	for _, b := range s.bookies() {
		racks[b.ID] = b.Rack
	}
	s.backlog(95)
	s.Crash("bookie-1", "bookie-4")
	s.publish("during")
	s.AwaitSoundStorage()
	for _, stored := range s.World().Metadata().List(meta.LedgersPrefix) {
		record, err := meta.DecodeLedger(stored)
		require.NoError(t, err)
		for _, f := range record.Fragments {
			require.ElementsMatch(t, []string{"rack-0", "rack-1", "rack-2"}, []string{racks[f.Bookies[0]], racks[f.Bookies[1]], racks[f.Bookies[2]]})
		}
	}
}

func TestAFullDiskIsFreedByConsumersAndPublishingResumes(t *testing.T) {
	for name, ledgers := range map[string]string{"small ledgers": "10", "one ledger that fills the disk": "50000"} {
		t.Run(name, func(t *testing.T) {
			s := beginWithBookies(t, 3, "managedLedgerMaxEntriesPerLedger="+ledgers)
			for _, name := range s.Bookies() {
				s.Machine(name).Disk().SetCapacity(256 << 10)
			}
			s.Advance(2 * time.Second)
			s.subscribe()
			p := s.producer("flood")
			var values []string
			for i := range 300 {
				values = append(values, fmt.Sprint(i, strings.Repeat("x", 1000)))
				p.send(values[i])
				s.Advance(10 * time.Millisecond)
			}
			require.True(t, s.bookie("bookie-1").Liveness.ReadOnly)

			c := s.consumer(exclusive)
			stored := c.drain()
			require.Less(t, len(stored), len(values))
			c.ackThrough(stored[len(stored)-1])
			for range values {
				p.receipt()
			}
			require.Equal(t, values, append(stored, c.drain()...))
			s.AwaitSoundStorage()
		})
	}
}

func TestATopicIsRecoveredAndDrainedOnReadOnlyBookies(t *testing.T) {
	s := beginWithBookies(t, 3)
	values := s.backlog(255)
	for _, name := range s.Bookies() {
		disk := s.Machine(name).Disk()
		disk.SetCapacity(300 << 10)
	}
	s.Advance(3 * time.Second)
	require.True(t, s.bookie("bookie-1").Liveness.ReadOnly)
	s.crashBroker()
	s.consumer(exclusive).receiveAndAck(values)
	s.publish("again")
	s.AwaitSoundStorage()
}

func TestDiskUseFallsToTwiceTheLiveDataOnceABacklogIsConsumed(t *testing.T) {
	s := beginWithBookies(t, 3)
	kept := s.about("kept")
	s.subscribe()
	kept.subscribe()
	busy, rare := s.producer("busy"), kept.producer("rare")
	var values []string
	for i := range 400 { // Every segment gets a little that stays.
		values = append(values, fmt.Sprint(i, strings.Repeat("x", 1000)))
		if busy.publish(values[i]); i%10 == 0 {
			rare.publish(values[i])
		}
	}
	s.consumer(exclusive).receiveAndAck(values)
	s.Advance(10 * time.Second)
	require.Error(t, s.InspectStorage().Wasted)
	s.AwaitSoundStorage()
	var used int
	for disk, i := s.Machine("bookie-1").Disk(), 0; i < len(disk.Files()); i++ {
		if name := disk.Files()[i]; strings.HasSuffix(name, ".seg") {
			used += len(disk.ReadFile(name))
		}
	}
	require.Less(t, used, 2*40*1200+16<<10)
	require.Len(t, kept.consumer(exclusive).drain(), 40)
}
