package coordinator

import (
	"geminga/impl/env"
	"geminga/impl/journal"
)

// Contents is what a coordinator's journal comes to.
type Contents struct {
	Unfinished []Description
	// Committed and Aborted count the finished transactions whose outcomes are still kept.
	Committed, Aborted int64
}

// Read replays the stored journal of a coordinator that is not running.
func Read(e *env.Env, index uint64, stored journal.Stored) (contents Contents, err error) {
	c := &Coordinator{index: index, state: newState()}
	if err := journal.Read(e, stored, (*machine)(c)); err != nil {
		return contents, err
	}
	for _, tx := range c.state.live.Scan {
		contents.Unfinished = append(contents.Unfinished, c.describe(tx))
	}
	contents.Committed = int64(c.state.committed.GetCardinality())
	contents.Aborted = int64(c.state.next-c.state.forgotten) - contents.Committed - int64(len(contents.Unfinished))
	return contents, nil
}
