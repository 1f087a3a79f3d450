package meta

import (
	"fmt"
	"strconv"
	"strings"

	"geminga/impl/env"
)

// LogName is the key prefix of one log, without its final slash. Under it are the floor and one
// link for each ledger, so that no record grows with the log.
type LogName string

// LogLink lists one ledger in a log. It is written with the ledger's own record, and never changes.
type LogLink struct {
	Offset int64        `json:"offset"` // Entries in the log before this ledger, trimmed ones too.
	Byte   int64        `json:"byte"`   // The same, in bytes.
	Opened env.WallTime `json:"opened"`
}

func (l LogLink) wellFormed() bool { return areCounts(l.Offset, l.Byte) }

// LogFloor is what must outlive trimmed ledgers, so that offsets and ledger ids go on rising.
type LogFloor struct {
	Offset     int64    `json:"offset"`
	Byte       int64    `json:"byte"`
	LastLedger LedgerID `json:"lastLedger"`
}

func (f LogFloor) wellFormed() bool { return areCounts(f.Offset, f.Byte, int64(f.LastLedger)) }

// ListedLedger is a link with the id from its key.
type ListedLedger struct {
	Ledger LedgerID
	LogLink
}

// FloorKey holds the LogFloor. It is absent until the first trim.
func (n LogName) FloorKey() string { return string(n) + "/floor" }

// LinkKey holds a LogLink. Keys sort as their ids do.
func (n LogName) LinkKey(id LedgerID) string { return numbered(string(n)+"/", int64(id), 10, 19) }

// ReadLog returns a log's floor and its ledgers in order. They are consistent only for the log's
// owner, whose epoch keeps others from changing them.
func (s Store) ReadLog(t *env.Task, name LogName) (floor LogFloor, ledgers []ListedLedger, err error) {
	prefix := string(name) + "/"
	items, _ := s.List(t, prefix)
	for _, item := range items {
		if item.Key == name.FloorKey() {
			if floor, err = Decode[LogFloor](item); err != nil {
				return floor, nil, err
			}
			continue
		}
		id, err := strconv.ParseInt(strings.TrimPrefix(item.Key, prefix), 10, 64)
		if err != nil {
			return floor, nil, fmt.Errorf("metadata key %q does not name a ledger", item.Key)
		}
		link, err := Decode[LogLink](item)
		if err != nil {
			return floor, nil, err
		}
		ledgers = append(ledgers, ListedLedger{Ledger: LedgerID(id), LogLink: link})
	}
	return floor, ledgers, nil
}
