// Package ledger is the broker's side of the quorum protocol. A ledger is a sequence of entries with
// one writer. Each entry goes to every bookie of an ensemble and is confirmed, in order, once an ack
// quorum has synced it. Whoever takes over fences the ledger, finds its end and closes it. A
// Healer makes the copies that are missing.
package ledger

import (
	"errors"
	"fmt"
	"time"

	"github.com/tidwall/btree"

	"geminga/impl/bookie/protocol"
	"geminga/impl/env"
	"geminga/impl/meta"
	"geminga/impl/spare"
)

// Errors that callers tell apart. They are wrapped.
var (
	ErrFenced      = errors.New("ledger fenced")               // Another owner exists: stop writing.
	ErrNoLedger    = errors.New("no such ledger")              // It was deleted.
	ErrCorrupt     = protocol.ErrCorrupt                       // Every copy is damaged or missing.
	ErrUnavailable = errors.New("bookies are not available")   // Try again.
	ErrRecordFull  = errors.New("too many changes of bookies") // Recover the ledger, and start another.
)

// Config tunes a Client. Every value must be positive.
type Config struct {
	// Timeout is how long a bookie may owe an answer and give none.
	Timeout time.Duration
	// ReconnectGrace is how long a writer waits for a broken connection before it replaces the bookie.
	ReconnectGrace time.Duration
	// RetryFirst and RetryLongest space out connection attempts and recovery attempts.
	RetryFirst, RetryLongest time.Duration
	// AvoidFor is how long after a failure a bookie is chosen last.
	AvoidFor time.Duration
	// SlowRead is how long a read waits for one copy before it also asks the next.
	SlowRead time.Duration
	// SealLinger is how long Seal waits for the copies beyond the ack quorum.
	SealLinger time.Duration
	// BatchBytes bounds the entries of one message, unless a single entry is larger.
	BatchBytes int
	// SendBytesMax bounds one connection's send buffer.
	SendBytesMax int
	// LagBytesMax bounds the confirmed entries that are kept, over all ledgers, for one slow bookie.
	LagBytesMax int
	// IDBlock is how many ledger ids are reserved at a time.
	IDBlock int
}

// DefaultConfig returns the values for production.
func DefaultConfig() Config {
	return Config{
		Timeout:        5 * time.Second,
		ReconnectGrace: 250 * time.Millisecond,
		RetryFirst:     20 * time.Millisecond,
		RetryLongest:   time.Second,
		AvoidFor:       10 * time.Second,
		SlowRead:       200 * time.Millisecond,
		SealLinger:     50 * time.Millisecond,
		BatchBytes:     256 << 10,
		SendBytesMax:   4 << 20,
		LagBytesMax:    64 << 20,
		IDBlock:        1024,
	}
}

// Quorum is how many copies are written, and how many must be synced to confirm an entry.
type Quorum struct {
	Write, Ack int
	Affinity   meta.Affinity
	// Essential is for a ledger whose entries help to free space, as acknowledgements do. Bookies
	// that are read-only still take them.
	Essential bool
}

// Client is one broker's access to ledgers. All of them share its one connection to each bookie.
type Client struct {
	env    *env.Env
	scope  *env.Scope
	config Config
	store  meta.Store

	cluster    meta.ClusterID
	clusterErr error
	peers      []*peer    // Sorted by id.
	listed     bool       // The registry has been read.
	changed    env.Signal // A bookie may have become fit to write to.
	changes    uint64
	writers    btree.Map[meta.LedgerID, *Writer]

	spareBodies spare.Buffers

	reserving      env.Gate
	nextID, idsEnd meta.LedgerID
}

// NewClient returns a client that works until the scope closes.
func NewClient(e *env.Env, scope *env.Scope, config Config) *Client {
	c := &Client{env: e, scope: scope, config: config, store: meta.NewStore(e), spareBodies: spare.Buffers{BytesMax: spareBodyBytes}}
	scope.Go(func(t *env.Task) {
		cluster, err := c.store.JoinCluster(t)
		if c.cluster, c.clusterErr = cluster.ID, err; err != nil {
			c.changed.Broadcast()
			return
		}
		c.store.Follow(scope, meta.BookiesPrefix, meta.Follower{Reset: c.onRegistry, Change: c.onRegistryChange})
	})
	scope.Go(c.reviewWriters)
	return c
}

// Create makes a ledger whose id is greater than above, waiting until an ack quorum of bookies is
// live. Its record and the changes that list returns are one write; list may be called more than
// once, and only the last call counts. The Writer lives in the task's scope.
//
// The guard is the owner's claim, and is a condition of every metadata write.
func (c *Client) Create(t *env.Task, guard env.Condition, q Quorum, above meta.LedgerID,
	list func(meta.LedgerID) []env.Change, h Handler,
) (*Writer, error) {
	if q.Ack < 1 || q.Ack > q.Write || q.Write > meta.WriteQuorumMax {
		return nil, fmt.Errorf("write quorum %d and ack quorum %d: need 1 <= ack <= write <= %d", q.Write, q.Ack, meta.WriteQuorumMax)
	}
	for {
		id, err := c.takeID(t, above)
		if err != nil {
			return nil, fmt.Errorf("reserve a ledger id: %w", err)
		}
		ensemble, err := c.awaitEnsemble(t, q)
		if err != nil {
			return nil, err
		}
		retirement, err := c.getGuarded(t, guard, meta.RetirementKey(id))
		if err != nil {
			return nil, err
		}
		record := meta.Ledger{State: meta.LedgerOpen, WriteQuorum: q.Write, AckQuorum: q.Ack, Affinity: q.Affinity}.
			WithFragment(meta.Fragment{Bookies: idsOf(ensemble)})
		revision, err := c.commitRecord(t, id, meta.Ledger{}, record, env.Txn{
			If:   []env.Condition{guard, meta.Absent(meta.LedgerKey(id)), retirement.Unchanged()},
			Then: list(id),
		})
		if err == nil {
			return newWriter(t.Scope(), &Ledger{client: c, id: id, record: record, revision: revision}, guard, ensemble, q.Essential, h), nil
		}
		if errors.Is(err, errLeaving) {
			continue
		}
		if err = c.explainFailedCreate(t, guard, id, err); err != nil {
			return nil, fmt.Errorf("create ledger %d: %w", id, err)
		}
		c.env.Mark("ledger: creation met a deletion and starts again")
	}
}

// explainFailedCreate returns nil if the ledger was not made, and another attempt may succeed.
func (c *Client) explainFailedCreate(t *env.Task, guard env.Condition, id meta.LedgerID, cause error) error {
	if !errors.Is(cause, env.ErrConflict) {
		return cause
	}
	stored, err := c.getGuarded(t, guard, meta.LedgerKey(id))
	if stored.Exists() { // It was made, and someone is recovering it already.
		return ErrFenced
	}
	return err
}

// Open reads the records of ledgers. A missing one is ErrNoLedger.
func (c *Client) Open(t *env.Task, ids []meta.LedgerID) ([]*Ledger, error) {
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = meta.LedgerKey(id)
	}
	ledgers := make([]*Ledger, len(ids))
	for i, stored := range c.store.GetAll(t, keys) {
		record, err := decodeRecord(stored)
		if err != nil {
			return nil, fmt.Errorf("open ledger %d: %w", ids[i], err)
		}
		ledgers[i] = &Ledger{client: c, id: ids[i]}
		ledgers[i].adopt(record, stored.Revision)
	}
	return ledgers, nil
}

func (c *Client) takeID(t *env.Task, above meta.LedgerID) (meta.LedgerID, error) {
	c.reserving.Enter(t)
	defer c.reserving.Leave()
	id := max(c.nextID, above+1)
	if id >= c.idsEnd {
		first, err := c.store.ReserveLedgerIDs(t, above, c.config.IDBlock)
		if err != nil {
			return 0, err
		}
		id, c.idsEnd = first, first+meta.LedgerID(c.config.IDBlock)
	}
	c.nextID = id + 1
	return id, nil
}

// getGuarded reads a key at an instant when the guard holds, or fails with ErrFenced.
func (c *Client) getGuarded(t *env.Task, guard env.Condition, key string) (env.KeyValue, error) {
	stored := c.store.GetAll(t, []string{guard.Key, key})
	if stored[0].Revision != guard.Revision {
		c.env.Mark("ledger: the guard no longer holds")
		return env.KeyValue{}, ErrFenced
	}
	return stored[1], nil
}

func (c *Client) newBackoff() env.Backoff {
	return env.Backoff{First: c.config.RetryFirst, Longest: c.config.RetryLongest}
}
