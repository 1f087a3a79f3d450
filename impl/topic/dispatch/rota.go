package dispatch

import (
	"cmp"
	"slices"
)

// rota takes consumers in turn, and one of a worse priority only when no better one is ready.
type rota struct {
	levels []*level
}

type level struct {
	priority  int32
	consumers []*Consumer
	turn      int
}

func (r *rota) find(priority int32) (int, bool) {
	return slices.BinarySearchFunc(r.levels, priority, func(l *level, p int32) int { return cmp.Compare(l.priority, p) })
}

func (r *rota) add(c *Consumer) {
	i, exists := r.find(c.Priority)
	if !exists {
		r.levels = slices.Insert(r.levels, i, &level{priority: c.Priority})
	}
	r.levels[i].consumers = append(r.levels[i].consumers, c)
}

func (r *rota) remove(c *Consumer) {
	i, _ := r.find(c.Priority)
	l := r.levels[i]
	at := slices.Index(l.consumers, c)
	if l.consumers = slices.Delete(l.consumers, at, at+1); len(l.consumers) == 0 {
		r.levels = slices.Delete(r.levels, i, i+1)
	}
}

func (r *rota) all(yield func(*Consumer) bool) {
	for _, l := range r.levels {
		for _, c := range l.consumers {
			if !yield(c) {
				return
			}
		}
	}
}

// ready returns the level whose turn is with a ready consumer, or nil if none is ready.
func (r *rota) ready() *level {
	for _, l := range r.levels {
		for range l.consumers {
			if l.turn %= len(l.consumers); l.consumers[l.turn].ready() {
				return l
			}
			l.turn++
		}
	}
	return nil
}

// take returns the consumer whose turn it is, and passes the turn on.
func (l *level) take() *Consumer {
	l.turn++
	return l.consumers[l.turn-1]
}
