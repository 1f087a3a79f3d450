package segment

// Stats is a store's figures for metrics.
type Stats struct {
	Counts
	Ledgers, Segments int
	PendingBytes      int64 // Submitted and not yet synced.
	LiveBytes         int64 // The records of entries whose ledgers have not been deleted.
	TotalBytes        int64 // All segment files.
	FreeBytes         int64 // In the write directory, with the reserve.
	LedgerFreeBytes   int64 // In the ledger directories together.
	FlawedSegments    int   // Damaged or unindexed, and not yet rewritten.
	DoubtfulLedgers   int
	Fullness          Fullness
}

// Counts only rise, from zero at each start.
type Counts struct {
	AddedEntries, ReadEntries int64
	WrittenBytes, Syncs       int64 // Of group commits.
	ReadBytes                 int64 // Returned by Read.
	MovedBytes                int64
	ScrubbedBytes             int64
	ScrubPasses               int64
	DamageReports             int64
}

// Stats takes time in proportion to the number of segments.
func (s *Store) Stats() Stats {
	stats := Stats{
		Counts: s.counts, Ledgers: s.catalog.ledgers.Len(), Segments: len(s.catalog.segments),
		PendingBytes: int64(s.writer.pendingBytes), FreeBytes: max(0, s.home.room+s.space.ballast),
		DoubtfulLedgers: len(s.doubt.ledgers), Fullness: s.Fullness(),
	}
	for _, d := range s.directories[1:] {
		stats.LedgerFreeBytes += max(0, d.room)
	}
	for _, seg := range s.catalog.segments {
		stats.LiveBytes += seg.liveBytes
		stats.TotalBytes += max(seg.size, seg.end)
		if seg.flawed {
			stats.FlawedSegments++
		}
	}
	return stats
}
