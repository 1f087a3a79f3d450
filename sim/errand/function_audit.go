package errand

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"geminga/impl/client"
	"geminga/impl/function"
	"geminga/impl/wire"
	"geminga/model"
)

// streams are lines by the name before their semicolon. Order matters only within a stream.
type streams map[string][]string

func (s streams) add(line string) {
	name, _, _ := strings.Cut(line, ";")
	s[name] = append(s[name], line)
}

// reckoning is what the function must have made of its input.
type reckoning struct {
	lines streams
	state map[string]string
}

// witness reads a topic from its start, and passes on nothing twice.
type witness struct {
	consumer *client.MultiConsumer
	last     map[int32]client.MessageID
}

func (f *foreman) witness(topic wire.Topic) *witness {
	options := client.ConsumerOptions{Topic: topic.String(), Subscription: functionWitness, WaitIfBusy: true}
	return &witness{consumer: f.subscribe(f.client, client.Sources{}, options), last: map[int32]client.MessageID{}}
}

func (f *foreman) hear(w *witness, take func(client.Message)) {
	f.require(w.consumer.Err() == nil, model.Progress, "a witness ended: %v", w.consumer.Err())
	for m, more := w.consumer.TryReceive(); more; m, more = w.consumer.TryReceive() {
		if last, heard := w.last[m.Partition]; !errors.Is(m.Err, client.ErrIncomplete) && (!heard || m.MessageID().Compare(last) > 0) {
			w.last[m.Partition] = m.MessageID()
			take(m)
		}
	}
}

func (f *foreman) audit() {
	input := f.witness(f.input)
	want := reckoning{lines: streams{}, state: map[string]string{}}
	counted := map[letter]bool{}
	reckon := func() {
		for f.Doing = "reading the function's input"; !f.objected && len(counted) < int(f.written-f.first); f.Task.Sleep(tick / 4) {
			f.hear(input, func(m client.Message) {
				f.require(!counted[f.open(m)], model.Dedup, "letter %d is in the input twice", f.open(m))
				counted[f.open(m)] = true
				f.reckon(&want, m)
			})
		}
	}
	reckon()
	got, output, dead := streams{}, f.witness(f.output), f.witness(f.dead)
	for calmed := f.written; !f.objected; f.Task.Sleep(tick) {
		f.Doing = "waiting for the function's results"
		var newest letter
		f.hear(output, func(m client.Message) { newest = max(newest, f.takeResult(got, m)) })
		f.hear(dead, func(m client.Message) { f.takeDeadLetter(got, m) })
		if f.config.Guarantee != function.AtMostOnce {
			if f.compare(got, want.lines) {
				break
			}
			continue
		}
		// Any letter may be lost, so only new ones can show that the function still works.
		if f.compareLossy(got, want.lines); newest > calmed {
			break
		}
		f.send(1)
		reckon()
	}
	if f.config.Stateful && !f.objected {
		f.auditState(want.state)
	}
}

func (f *foreman) reckon(want *reckoning, m client.Message) {
	l, counter, last := f.open(m), "count of "+string(m.Key), "last of "+string(m.Key)
	switch {
	case l.poisonous():
		want.lines.add(deadLine(m.Topic, m.MessageID().String(), l))
	case !f.config.Stateful:
		want.lines.add(tallyOf(m, 0, nil))
	default:
		count, _ := strconv.ParseInt(want.state[counter], 10, 64) // Zero at first.
		want.lines.add(tallyOf(m, count+1, []byte(want.state[last])))
		if want.state[counter], want.state[last] = fmt.Sprint(count+1), string(l.memory()); l.forgetful() {
			delete(want.state, last)
		}
	}
}

func deadLine(topic, id string, l letter) string {
	return fmt.Sprintf("dead letters of %s; %s is letter %d", topic, id, l)
}

func (f *foreman) takeResult(got streams, m client.Message) letter {
	got.add(string(m.Value))
	if f.outPartitions > 0 {
		partitionOf := client.PartitionOf
		if f.config.KeepsKeys && f.partitions == f.outPartitions {
			partitionOf = client.JavaPartitionOf
		}
		f.require(int(m.Partition) == partitionOf(m.Key, f.outPartitions), model.Order, "%q went to partition %d", m.Value, m.Partition)
	}
	m.Value = letter(m.EventTime).value() // All else must be as it was sent.
	return f.open(m)
}

func (f *foreman) takeDeadLetter(got streams, m client.Message) {
	if !strings.Contains(property(m, function.ErrorProperty), client.ErrIncomplete.Error()) { // Its sender then sent it again.
		got.add(deadLine(property(m, client.RealTopicProperty), property(m, client.OriginIDProperty), f.open(m)))
	}
}

// compare objects unless each stream is the start of what it must be. It reports whether all are whole.
func (f *foreman) compare(got, want streams) (whole bool) {
	broken := model.TxnAtomic
	if f.config.Guarantee == function.AtLeastOnce {
		broken = model.Order
	}
	whole = len(got) == len(want)
	for _, name := range slices.Sorted(maps.Keys(got)) {
		lines := got[name]
		if f.config.Guarantee == function.AtLeastOnce {
			lines = firstCopies(lines)
		}
		due := append(slices.Clip(want[name]), "nothing more")
		for i, line := range lines[:min(len(lines), len(due))] {
			f.require(line == due[i], broken, "%s, the function published [%s] where [%s] was due", f.config.Guarantee, line, due[i])
		}
		whole = whole && len(lines) == len(want[name])
	}
	return whole
}

func (f *foreman) compareLossy(got, want streams) {
	for _, name := range slices.Sorted(maps.Keys(got)) {
		for i, line := range got[name] {
			sound := slices.Contains(want[name], line) && !slices.Contains(got[name][:i], line)
			f.require(sound, model.TxnAtomic, "%s, the function published [%s] again, or for no letter", f.config.Guarantee, line)
		}
	}
}

func firstCopies(lines []string) (first []string) {
	for _, line := range lines {
		if !slices.Contains(first, line) {
			first = append(first, line)
		}
	}
	return first
}

// auditState waits, since the state topic may reveal the last commit later than the output did.
func (f *foreman) auditState(want map[string]string) {
	for ; ; f.Task.Sleep(tick) {
		view := insist(f.runner, "reading the function's state", func() (*client.TableView, error) {
			return f.client.NewTableView(f.Task, client.TableViewOptions{Topic: f.state.String()})
		})
		got := map[string]string{}
		for key, value := range view.All() {
			got[key] = string(value)
		}
		if view.Close(); maps.Equal(got, want) {
			return
		}
		f.Trouble = fmt.Errorf("it is %v, and not %v", got, want)
	}
}
