package sqlsink

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"geminga/impl/connector/change"
	"geminga/impl/connector/database"
	"geminga/impl/format"
	"geminga/impl/pulsar"
)

// Each table's keys fall into slots, and each slot's position is committed with its rows. So a change
// that comes again is passed over, whoever brings it. Otherwise: (1) a sink stalls with a batch in
// hand, (2) it loses its Failover turn, and another applies that batch and later ones, (3) it wakes,
// and writes old values over new ones.

// slot is a key's hash, below WorkersMax.
type slot int

// position is the last change of a slot that was applied. The zero value precedes all.
type position struct {
	message pulsar.MessageID
	part    int
	// publishedMS is the latest publish time so far. It tells a repeat from a new message with a lower id.
	publishedMS int64
}

func (p position) covers(e *entry) bool {
	return cmp.Or(e.message.ID.Compare(p.message), cmp.Compare(e.part, p.part)) <= 0
}

const (
	// The table's comment has its version.
	positionsComment = "geminga sink sql, version %d"
	positionsVersion = 1

	positionColumns = "slot, source_table, topic, subscription, message, part, published_ms"
	releaseAdvice   = "To apply it anyway, delete the table's rows from " + database.PositionsTable
)

// checkPositionsVersion takes a table with another comment, which an operator has made, for version 1.
func (s *sink) checkPositionsVersion(ctx context.Context) error {
	rows, err := database.Texts(ctx, s.db, "SELECT TABLE_COMMENT FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = ?", database.PositionsTable)
	if err != nil || len(rows) == 0 {
		return err
	}
	var version int64
	if _, err := fmt.Sscanf(rows[0][0], positionsComment, &version); err == nil && version != positionsVersion {
		return format.Refuse("the table "+database.PositionsTable, version, positionsVersion)
	}
	return nil
}

func (s *sink) createPositions(ctx context.Context) error {
	if _, err := database.Texts(ctx, s.db, "SELECT "+positionColumns+" FROM "+database.PositionsTable+" LIMIT 0"); err == nil {
		return nil
	}
	_, err := s.db.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS "+database.PositionsTable+` (
		target_table VARBINARY(256) NOT NULL, slot SMALLINT NOT NULL,
		source_table VARBINARY(1024) NOT NULL, topic VARBINARY(1024) NOT NULL, subscription VARBINARY(1024) NOT NULL,
		message VARBINARY(255) NOT NULL, part INT NOT NULL, published_ms BIGINT NOT NULL,
		PRIMARY KEY (target_table, slot)) ENGINE=InnoDB COMMENT='`+fmt.Sprintf(positionsComment, positionsVersion)+"'")
	return err
}

// claim gives a table to one source table and one partition: changes from two would have no order.
func (s *sink) claim(ctx context.Context, table string, e *entry) (isNew bool, err error) {
	known, err := s.readPositions(ctx, s.db, table, []*entry{e}, "")
	if err != nil || len(known) == WorkersMax {
		return false, err
	}
	all := map[slot]position{}
	for i := range slot(WorkersMax) {
		all[i] = position{}
	}
	return true, s.writePositions(ctx, s.db, table, e, all, "slot = slot")
}

// checkWhole keeps a table from being created that would get only some of its rows.
func (s *sink) checkWhole(ctx context.Context, e *entry) error {
	known, err := s.readPositions(ctx, s.db, e.Name.Table, []*entry{e}, "")
	if err == nil && len(known) == 0 && e.Operation != change.Describe {
		return errors.New("the target has no such table, and the subscription began after the table's copy: create it and load its rows")
	}
	for _, p := range known {
		if p.covers(e) {
			return errors.New("this change was applied once, but the table has gone. " + releaseAdvice)
		}
	}
	return err
}

// readPositions also checks that the table is claimed for these changes.
func (s *sink) readPositions(ctx context.Context, q database.Querier, table string, entries []*entry, suffix string) (map[slot]position, error) {
	rows, err := database.Texts(ctx, q, "SELECT "+positionColumns+" FROM "+database.PositionsTable+" WHERE target_table = CAST(? AS BINARY)"+suffix, table)
	if err != nil {
		return nil, err
	}
	positions := map[slot]position{}
	for _, row := range rows {
		foreign := func(e *entry) bool { return e.Name.String() != row[1] || e.message.Topic != row[2] }
		if row[3] != s.Subscription || slices.ContainsFunc(entries, foreign) {
			return nil, fmt.Errorf("the target table is already fed from %s, by subscription %q of %s, and two feeds would have no order. %s", row[1], row[3], row[2], releaseAdvice)
		}
		var p position
		number, slotErr := strconv.Atoi(row[0])
		part, partErr := strconv.Atoi(row[5])
		published, timeErr := strconv.ParseInt(row[6], 10, 64)
		if err := errors.Join(slotErr, partErr, timeErr, p.message.UnmarshalBinary([]byte(row[4]))); err != nil {
			return nil, fmt.Errorf("its row in %s is malformed: %w", database.PositionsTable, err)
		}
		p.part, p.publishedMS = part, published
		positions[slot(number)] = p
	}
	return positions, nil
}

type executor interface {
	ExecContext(ctx context.Context, query string, arguments ...any) (sql.Result, error)
}

func (s *sink) writePositions(ctx context.Context, x executor, table string, e *entry, positions map[slot]position, onDuplicate string) error {
	var arguments []any
	for i := range slot(WorkersMax) {
		if p, has := positions[i]; has {
			id, err := p.message.MarshalBinary()
			if err != nil {
				return err
			}
			arguments = append(arguments, table, int(i), e.Name.String(), e.message.Topic, s.Subscription, hex.EncodeToString(id), p.part, p.publishedMS)
		}
	}
	_, err := x.ExecContext(ctx, "INSERT INTO "+database.PositionsTable+" (target_table, "+positionColumns+") VALUES "+
		repeated("(?, ?, ?, ?, ?, UNHEX(?), ?, ?)", ", ", len(positions))+" ON DUPLICATE KEY UPDATE "+onDuplicate, arguments...)
	return err
}

func repeated(text, separator string, count int) string {
	return strings.TrimSuffix(strings.Repeat(text+separator, count), separator)
}

// advance locks the slots of a table's writes, moves them past those, and returns the ones that are new.
func (s *sink) advance(ctx context.Context, tx *sql.Tx, writes []write) (fresh []write, err error) {
	t, entries, slots := writes[0].table, make([]*entry, len(writes)), []slot(nil)
	for i, w := range writes {
		entries[i], slots = w.entry, append(slots, w.slots()...)
	}
	slices.Sort(slots)
	slots = slices.Compact(slots)
	list := joined(slots, ", ", func(i slot) string { return strconv.Itoa(int(i)) })
	positions, err := s.readPositions(ctx, tx, t.name, entries, " AND slot IN ("+list+") FOR UPDATE")
	if err != nil {
		return nil, err
	} else if len(positions) != len(slots) {
		return nil, fmt.Errorf("its rows have gone from %s", database.PositionsTable)
	}
	for _, w := range writes {
		isNew, err := pass(positions, &w)
		if err != nil {
			return nil, err
		} else if isNew {
			fresh = append(fresh, w)
		}
	}
	if len(fresh) == 0 {
		return nil, nil
	}
	return fresh, s.writePositions(ctx, tx, t.name, entries[0], positions, "message = VALUES(message), part = VALUES(part), published_ms = VALUES(published_ms)")
}

// isRepeat reports whether a table's positions have passed a write, and moves none. It is for what must
// be decided outside the transaction, as DDL is.
func (s *sink) isRepeat(ctx context.Context, table string, w *write) (bool, error) {
	positions, err := s.readPositions(ctx, s.db, table, []*entry{w.entry}, "")
	if err != nil {
		return false, err
	}
	isNew, err := pass(positions, w)
	if err != nil || isNew {
		return false, err
	}
	s.Log.Debug("passing over a change that was applied before", "table", w.Name, "id", w.message.ID)
	return true, nil
}

// recordStatement moves all of a table's slots past a statement, before which all is committed.
func (s *sink) recordStatement(ctx context.Context, e *entry) error {
	t, err := s.table(ctx, e)
	if err != nil || t == nil {
		return err
	}
	tx, err := s.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // If this fails, so has the connection, which does the same.
	if _, err := s.advance(ctx, tx, []write{{entry: e, table: t}}); err != nil {
		return err
	}
	return tx.Commit()
}

// pass moves a write's slots past it, unless one of them is there already.
func pass(positions map[slot]position, w *write) (isNew bool, err error) {
	published := w.message.PublishTime.UnixMilli()
	for _, i := range w.slots() {
		switch p := positions[i]; {
		case !p.covers(w.entry):
		case published > p.publishedMS:
			return false, errors.New("the message is newer than all that were applied, but has a lower id, so it is from another cluster. " + releaseAdvice)
		default:
			return false, nil
		}
	}
	for _, i := range w.slots() {
		positions[i] = position{message: w.message.ID, part: w.part, publishedMS: max(published, positions[i].publishedMS)}
	}
	return true, nil
}
