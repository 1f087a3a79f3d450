package compact

import (
	"fmt"
	"slices"
	"time"

	"geminga/impl/env"
	"geminga/impl/log"
	"geminga/impl/meta"
	"geminga/impl/wire"
)

const (
	readEntries  = 4096
	readAttempts = 4
	// turnBytesMax is how much a pass looks at before others get a turn. An entry counts as
	// entryCostBytes at least, so that small ones are bounded too.
	turnBytesMax   = 1 << 20
	entryCostBytes = 1 << 10
	// unconfirmedBytesMax is how far writing runs ahead of the bookies.
	unconfirmedBytesMax = 4 << 20
	indexPartBytes      = 256 << 10
)

// Rules are the same for all of a broker's topics.
type Rules struct {
	// KeysMax is how many distinct keys one pass takes in. A backlog with more needs several.
	KeysMax     int
	KeepKeyless bool
}

// Workshop is what a broker's topics share. One pass at a time has it, which bounds their memory.
// The zero value is ready to use.
type Workshop struct {
	gate         env.Gate
	decompressor wire.Decompressor
	compressor   wire.Compressor
}

// Job is one compaction.
type Job struct {
	Rules
	Workshop *Workshop
	// Messages must keep all from the present horizon on, until the job ends.
	Messages *log.Log
	// End is the horizon to reach. Whether an entry below it is Visible must be settled.
	End     log.Offset
	Visible func(log.Offset) bool
	// Output shapes the new view's log.
	Output          log.Config
	PayloadBytesMax int
}

// Compact moves the horizon to the job's end. After an error a whole view is still in force, or none.
func (s *Shelf) Compact(t *env.Task, job *Job) error {
	for s.current.Horizon() < job.End {
		if err := s.runPass(t, job); err != nil {
			return err
		}
		t.Sleep(0) // Other topics are waiting for the workshop.
	}
	return nil
}

// pass reads the new part of the log to learn each key's latest message, and then copies what is
// still the latest, of the old view and of that part.
type pass struct {
	*Job
	task      *env.Task
	shelf     *Shelf
	old, made *View
	from, end log.Offset
	sieve     *sieve
	output    *output
}

// output is apart from its pass, because a log keeps its handler and a view lives long.
type output struct {
	failed           func(error)
	unconfirmedBytes int
	confirmed        env.Signal
}

func (s *Shelf) runPass(t *env.Task, job *Job) error {
	job.Workshop.gate.Enter(t)
	defer job.Workshop.gate.Leave()
	p := &pass{Job: job, task: t, shelf: s, old: s.current, from: max(s.current.Horizon(), job.Messages.Start()), sieve: newSieve(job)}
	if err := p.learn(); err != nil {
		return err
	}
	s.begun, s.spare = s.begun+1, s.spare+1
	record := meta.CompactedView{
		Generation: meta.Generation(fmt.Sprintf("%d-%d", s.Guard.Revision, s.begun)), Horizon: int64(p.end), Last: -1, LastMember: -1,
	}
	p.output = &output{failed: s.failed}
	var err error
	if p.made, err = s.open(t, record, job.Output, p.output); err != nil {
		p.made.release()
		return err
	}
	err = p.copySurvivors()
	p.made.log.Seal(t) // Even after an error: a ledger that is still being created would escape deletion.
	if err != nil {
		p.made.release()
		return err
	}
	s.Env.Mark("compact: a view is sealed, and not yet in force")
	return s.install(t, p.made)
}

func (p *pass) learn() error {
	if p.old != nil {
		for chunks := p.old.unfinished.Iterator(); chunks.HasNext(); {
			place := p.old.countBelow(log.Offset(chunks.Next()))
			if err := p.scanOld(place, place+1, p.sieve.learn); err != nil {
				return err
			}
		}
	}
	p.end = p.End
	err := p.scanNew(func(s *Survivor) {
		if p.sieve.learn(s); len(p.sieve.latest) >= p.KeysMax {
			p.end = s.Offset + 1
		}
	})
	p.sieve.conclude()
	return err
}

func (p *pass) copySurvivors() error {
	if p.old != nil {
		err := p.scanOld(0, log.Offset(p.old.record.Entries), func(s *Survivor) {
			p.sift(s, p.old.Position(s.Offset), p.old.unfinished.Contains(uint64(s.Offset)))
		})
		if err != nil {
			return err
		}
	}
	if err := p.scanNew(func(s *Survivor) { p.sift(s, p.Messages.Position(s.Offset), true) }); err != nil {
		return err
	}
	for part := range slices.Chunk(p.made.encode(), indexPartBytes) {
		p.write(part)
	}
	return nil
}

// sift copies what is left of an entry. It is learnt if the sieve has seen it before.
func (p *pass) sift(s *Survivor, at log.Position, learnt bool) {
	record := &p.made.record
	switch fate, lastMember := p.sieve.sift(s, learnt); fate {
	case removed:
		return
	case keptUnfinished:
		p.made.unfinished.Add(uint64(s.Offset))
	case keptAsMessage:
		record.Last, record.LastMember = int64(s.Offset), lastMember
	case keptAsPart:
	}
	record.Entries++
	p.made.add(s.Offset, at)
	p.write(s.encode())
}

func (p *pass) scanOld(first, end log.Offset, visit func(*Survivor)) error {
	var s Survivor
	offsets := p.old.kept.Iterator()
	offsets.AdvanceIfNeeded(uint64(p.old.offsetAt(first)))
	return p.scan(p.old.log, first, &end, func(_ log.Offset, stored []byte) error {
		err := s.parseAs(log.Offset(offsets.Next()), stored)
		if err == nil {
			visit(&s)
		}
		return err
	})
}

func (p *pass) scanNew(visit func(*Survivor)) error {
	var s Survivor
	return p.scan(p.Messages, p.from, &p.end, func(offset log.Offset, stored []byte) error {
		if !p.Visible(offset) {
			return nil
		}
		s = Survivor{Offset: offset}
		err := s.Parse(stored)
		if err == nil {
			visit(&s)
		}
		return err
	})
}

// scan lets the visitor bring the end forward.
func (p *pass) scan(from *log.Log, offset log.Offset, end *log.Offset, visit func(log.Offset, []byte) error) error {
	for offset < *end {
		entries, err := p.read(from, offset, int(min(*end-offset, readEntries)))
		if err != nil {
			return err
		}
		for ; len(entries) > 0 && offset < *end; entries, offset = entries[1:], offset+1 {
			if err := visit(offset, entries[0]); err != nil {
				return fmt.Errorf("entry %d: %w", offset, err)
			}
			if p.sieve.workBytes += max(len(entries[0]), entryCostBytes); p.sieve.workBytes >= turnBytesMax {
				p.sieve.workBytes = 0
				p.task.Sleep(0)
			}
		}
	}
	return nil
}

// read outlasts a blip and no more, since other topics wait for the workshop.
func (p *pass) read(from *log.Log, offset log.Offset, entriesMax int) ([][]byte, error) {
	backoff := env.Backoff{First: 250 * time.Millisecond, Longest: 2 * time.Second}
	for attempt := 1; ; attempt++ {
		entries, err := from.Read(p.task, offset, entriesMax)
		if err == nil || attempt == readAttempts {
			return entries, err
		}
		p.task.Sleep(backoff.Next(p.shelf.Env))
	}
}

func (p *pass) write(stored []byte) {
	for p.output.unconfirmedBytes >= unconfirmedBytesMax {
		p.output.confirmed.Wait(p.task)
	}
	p.output.unconfirmedBytes += len(stored)
	p.made.log.Append(stored)
}

func (o *output) OnConfirmed(_ log.Offset, stored []byte) {
	o.unconfirmedBytes -= len(stored)
	o.confirmed.Broadcast()
}

func (o *output) OnSealed() {}

func (o *output) OnFailed(cause error) { o.failed(cause) }
