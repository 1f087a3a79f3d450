// Package queue is a first-in, first-out ring that stops allocating once it has grown.
package queue

import (
	"math/bits"

	"geminga/impl/assert"
	"geminga/impl/prefetch"
)

const (
	capacityMin     = 8
	slimCapacityMin = 64
)

// Queue is ready to use at its zero value.
type Queue[T any] struct {
	ring   []T // Its length is a power of two.
	head   int
	length int
}

// Len is the number of items.
func (q *Queue[T]) Len() int { return q.length }

// Push adds an item at the back.
func (q *Queue[T]) Push(item T) {
	if q.length == len(q.ring) {
		q.resize(max(2*q.length, capacityMin))
	}
	q.length++
	*q.At(q.length - 1) = item
}

// Slim gives back the room that a burst has left behind. Call it seldom: the next burst allocates again.
func (q *Queue[T]) Slim() {
	if len(q.ring) > slimCapacityMin && q.length < len(q.ring)/8 {
		q.resize(max(2<<bits.Len(uint(q.length)), capacityMin))
	}
}

func (q *Queue[T]) resize(capacity int) {
	ring := make([]T, capacity)
	n := copy(ring[:q.length], q.ring[q.head:])
	copy(ring[n:q.length], q.ring)
	q.ring, q.head = ring, 0
}

// At points to the item that has i others in front of it, until the next Push or Pop.
func (q *Queue[T]) At(i int) *T {
	assert.That(i >= 0 && i < q.length, "queue index out of range")
	return &q.ring[(q.head+i)&(len(q.ring)-1)]
}

// Pop removes the front item.
func (q *Queue[T]) Pop() T {
	var none T
	front := q.At(0)
	item := *front
	*front = none
	q.head = (q.head + 1) & (len(q.ring) - 1)
	if q.length--; q.length == 0 { // A queue that is seldom long then keeps to one cache line.
		q.head = 0
	}
	return item
}

// AddTo notes the part of the ring that the next few items will use.
func (q *Queue[T]) AddTo(f *prefetch.Footprint) {
	if q.head == 0 && q.length <= 2 {
		prefetch.AddSlice(f, q.ring[:min(len(q.ring), 2)])
	} else {
		prefetch.AddSlice(f, q.ring)
	}
}
