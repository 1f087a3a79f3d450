package meta_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"geminga/impl/env"
	"geminga/impl/meta"
	"geminga/sim/world"
)

const seeds = 30

// client is a node with a Store.
type client struct {
	meta.Store
	*world.Node
	world *world.World
}

func newClient(w *world.World, name string) client {
	node := w.AddMachine(name).Boot(nil)
	return client{Store: meta.NewStore(node.Env), Node: node, world: w}
}

// eachSeed runs a test in many worlds, and returns how often each mark was reached in all.
func eachSeed(t *testing.T, test func(t *testing.T, c client)) map[string]int {
	marks := map[string]int{}
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := world.New(seed, world.Options{Buggify: true})
			defer w.Close()
			test(t, newClient(w, "node"))
			for mark, count := range w.Marks() {
				marks[mark] += count
			}
		})
	}
	return marks
}

func (c client) spawn(body func(*env.Task)) { c.Do(func() { c.Env.Root().Go(body) }) }

func (c client) troubleWrites() {
	c.Machine().LoseMetadataReplies()
	c.Machine().DelayMetadataRequests(5 * time.Second)
}

func (c client) commitDirectly(t *testing.T, changes ...env.Change) {
	_, err := c.world.Metadata().Commit(env.Txn{Then: changes})
	require.NoError(t, err)
}

func TestCommitAppliesOnceDespiteLostRepliesAndLateWrites(t *testing.T) {
	const rounds = 10
	marks := eachSeed(t, func(t *testing.T, c client) {
		c.troubleWrites()
		applied := 0
		c.world.Metadata().OnCommit = func(*world.Machine, env.Txn) { applied++ }
		require.NoError(t, c.RunTask(time.Hour, func(task *env.Task) {
			last := meta.Absent("key")
			for round := range rounds {
				revision, err := c.Commit(task, env.Txn{If: []env.Condition{last}, Then: []env.Change{meta.Put("key", round)}})
				require.NoError(t, err)
				last.Revision = revision
				require.Equal(t, last, c.Get(task, "key").Unchanged())
			}
			_, err := c.Commit(task, env.Txn{If: []env.Condition{last}, Then: []env.Change{meta.Delete("key")}})
			require.NoError(t, err)
		}))
		require.NoError(t, c.world.Run(time.Minute))
		require.Equal(t, rounds+1, applied)
	})
	require.Positive(t, marks["meta: a write with a lost reply was found applied"])
}

func TestExactlyOneRivalIsToldThatItWon(t *testing.T) {
	eachSeed(t, func(t *testing.T, first client) {
		var winners []string
		losers := 0
		for _, c := range []client{first, newClient(first.world, "second"), newClient(first.world, "third")} {
			c.troubleWrites()
			c.spawn(func(task *env.Task) {
				name := c.Machine().Name()
				_, err := c.Commit(task, env.Txn{If: []env.Condition{meta.Absent("owner")}, Then: []env.Change{meta.Put("owner", name)}})
				if err == nil {
					winners = append(winners, name)
				} else {
					require.ErrorIs(t, err, env.ErrConflict)
					losers++
				}
			})
		}
		require.NoError(t, first.world.Run(time.Hour))
		owner, err := meta.Decode[string](first.world.Metadata().Get("owner"))
		require.NoError(t, err)
		require.Equal(t, []string{owner}, winners)
		require.Equal(t, 2, losers)
	})
}

func TestNodesThatStartTogetherJoinOneCluster(t *testing.T) {
	eachSeed(t, func(t *testing.T, first client) {
		var joined []meta.Cluster
		for _, c := range []client{first, newClient(first.world, "second")} {
			c.troubleWrites()
			c.spawn(func(task *env.Task) {
				cluster, err := c.JoinCluster(task)
				require.NoError(t, err)
				joined = append(joined, cluster)
			})
		}
		require.NoError(t, first.world.Run(time.Hour))
		stored, err := meta.Decode[meta.Cluster](first.world.Metadata().Get(meta.ClusterKey))
		require.NoError(t, err)
		require.Equal(t, []meta.Cluster{stored, stored}, joined)
	})
}

func TestReadsOfManyKeysOutlastAnOutage(t *testing.T) {
	marks := eachSeed(t, func(t *testing.T, c client) {
		var keys []string
		for i := range 2*env.MetadataOperationsMax + 1 {
			keys = append(keys, "many/"+strconv.Itoa(1000+i))
			c.commitDirectly(t, meta.Put(keys[i], i))
		}
		c.commitDirectly(t, meta.Put("other", 0))
		c.world.After(time.Minute, c.world.Metadata().Outage().End)
		require.NoError(t, c.RunTask(time.Hour, func(task *env.Task) {
			want := c.world.Metadata().List("many/")
			require.Equal(t, want, c.GetAll(task, keys))
			for range 5 {
				listed, _ := c.List(task, "many/")
				require.Equal(t, want, listed)
			}
		}))
	})
	require.Positive(t, marks["meta: tiny list page"])
}

func TestDecodeRefusesWhatItCannotRead(t *testing.T) {
	_, err := meta.Decode[int](env.KeyValue{Key: "k", Value: []byte("v2 1")})
	require.ErrorContains(t, err, `"k" has version 2, and this build reads version 1`)
	_, err = meta.Decode[int](env.KeyValue{Key: "k", Value: []byte("v1 {")})
	require.ErrorContains(t, err, `"k" is damaged`)
}
