package inspect

import (
	"time"

	"geminga/impl/meta"
	"geminga/impl/policy"
)

// reportVersion is the format of a Report as JSON. It stays as it is when fields are added.
const reportVersion = 1

// Role says which kind of server a directory belongs to.
type Role string

// The roles. A bookie's metadata is in etcd, so its report ends with segments and ledgers.
const (
	Standalone Role = "standalone"
	Bookie     Role = "bookie"
)

// Report is what a data directory holds. Where there are problems, the rest may be incomplete.
type Report struct {
	Version   int    `json:"version"`
	Directory string `json:"directory"`
	Role      Role   `json:"role"`
	OK        bool   `json:"ok"`
	Cluster   string `json:"cluster"`
	Bookie    string `json:"bookie"`
	// Formats has the version of each format that was read.
	Formats      map[string]int `json:"formats"`
	Segments     []Segment      `json:"segments"`
	Ledgers      []Ledger       `json:"ledgers"`
	Namespaces   []Namespace    `json:"namespaces"`
	Topics       []Topic        `json:"topics"`
	Schemas      []Schema       `json:"schemas"`
	Transactions Transactions   `json:"transactions"`
	Problems     []Problem      `json:"problems"`
}

// Problem is damage, or something of a later build's.
type Problem struct {
	File string `json:"file"`
	// Offset is where the record, page or key begins. It is zero for a whole file.
	Offset int64  `json:"offset"`
	What   string `json:"what"`
	// UnknownVersion means that it is not damage.
	UnknownVersion bool `json:"unknown_version,omitempty"`
}

// Segment is one segment file.
type Segment struct {
	File   string `json:"file"`
	Bytes  int64  `json:"bytes"`
	Sealed bool   `json:"sealed"`
	// TornBytes are an unconfirmed write that a crash cut short.
	TornBytes int64 `json:"torn_bytes,omitempty"`
}

// Ledger is one that has a record in metadata, or anything on the disk.
type Ledger struct {
	ID meta.LedgerID `json:"id"`
	// State and Log come from metadata. A ledger that has no record there awaits its deletion.
	State   meta.LedgerState `json:"state,omitempty"`
	Log     meta.LogName     `json:"log,omitempty"`
	Entries int64            `json:"entries"`
	Bytes   int64            `json:"bytes"`
	Fenced  bool             `json:"fenced"`
}

// Namespace is one, with the policies that are set on it.
type Namespace struct {
	Name     meta.NamespaceName `json:"name"`
	Policies policy.Set         `json:"policies"`
}

// Topic is a plain topic or one partition. Its counts are of entries, and a batch is one entry.
type Topic struct {
	Name     string     `json:"name"`
	Policies policy.Set `json:"policies"`
	// Entries are those that are kept, from the offset First on.
	First   int64 `json:"first"`
	Entries int64 `json:"entries"`
	Bytes   int64 `json:"bytes"`
	// Hidden entries are markers, and those of aborted transactions.
	Hidden           int64          `json:"hidden"`
	Delayed          int64          `json:"delayed"`
	Terminated       bool           `json:"terminated"`
	Subscriptions    []Subscription `json:"subscriptions"`
	Marks            []Mark         `json:"deduplication_marks"`
	OpenTransactions []string       `json:"open_transactions"`
	Compacted        *Compacted     `json:"compacted,omitempty"`
}

// Subscription is a durable one.
type Subscription struct {
	Name    string `json:"name"`
	Backlog int64  `json:"backlog"`
	// Holes are the runs of unacked entries that have an ack after them.
	Holes int `json:"holes"`
	// PartlyAcked counts batches, and Claimed the entries that unfinished transactions have acked one by one.
	PartlyAcked int `json:"partly_acked"`
	Claimed     int `json:"claimed"`
}

// Mark is the highest sequence id that is stored under a producer's name.
type Mark struct {
	Producer string `json:"producer"`
	Sequence int64  `json:"sequence"`
}

// Compacted is the view that stands for the entries below Horizon.
type Compacted struct {
	Horizon int64 `json:"horizon"`
	Entries int64 `json:"entries"`
}

// Schema is one version of a topic's schema.
type Schema struct {
	Topic   string `json:"topic"`
	Version int64  `json:"version"`
	Type    string `json:"type"`
}

// Transactions are those of all coordinators. The counts are of the outcomes that are still kept.
type Transactions struct {
	Unfinished []Transaction `json:"unfinished"`
	Committed  int64         `json:"committed"`
	Aborted    int64         `json:"aborted"`
}

// Transaction is unfinished as stored. A start aborts an open one that is past its deadline.
type Transaction struct {
	ID       string    `json:"id"`
	Status   string    `json:"status"`
	Deadline time.Time `json:"deadline"`
	Topics   []string  `json:"topics"`
}

// newReport has no nil list, which JSON would show as null.
func newReport(directory string) *Report {
	return &Report{
		Version: reportVersion, Directory: directory, Formats: map[string]int{},
		Segments: []Segment{}, Ledgers: []Ledger{}, Namespaces: []Namespace{}, Topics: []Topic{}, Schemas: []Schema{},
		Transactions: Transactions{Unfinished: []Transaction{}}, Problems: []Problem{},
	}
}
