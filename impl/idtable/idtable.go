// Package idtable finds objects by ids that are mostly given out in runs. It keeps a map of pages, which is far
// smaller than one of objects and so stays in the CPU's cache. Any other ids cost a page each.
package idtable

import (
	"maps"
	"slices"
)

// pageSlots is small enough that a lone object wastes little.
const pageSlots = 16

type page[V any] [pageSlots]*V

// Table is empty at its zero value.
type Table[ID ~int64 | ~uint64, V any] struct {
	pages map[ID]*page[V] // By the first id of each.
	count int
}

func pageOf[ID ~int64 | ~uint64](id ID) (first, slot ID) {
	return id &^ (pageSlots - 1), id & (pageSlots - 1)
}

// Len is the number of objects.
func (t *Table[ID, V]) Len() int { return t.count }

// Get returns nil for an id that is not in the table.
func (t *Table[ID, V]) Get(id ID) *V {
	first, slot := pageOf(id)
	if p := t.pages[first]; p != nil {
		return p[slot]
	}
	return nil
}

// Set adds or replaces an object, which is not nil.
func (t *Table[ID, V]) Set(id ID, object *V) {
	first, slot := pageOf(id)
	p := t.pages[first]
	if p == nil {
		if p = new(page[V]); t.pages == nil {
			t.pages = map[ID]*page[V]{}
		}
		t.pages[first] = p
	}
	if p[slot] == nil {
		t.count++
	}
	p[slot] = object
}

// Delete removes an id, if it is in the table.
func (t *Table[ID, V]) Delete(id ID) {
	first, slot := pageOf(id)
	p := t.pages[first]
	if p == nil || p[slot] == nil {
		return
	}
	t.count--
	if p[slot] = nil; *p == (page[V]{}) {
		delete(t.pages, first)
	}
}

// Values returns the objects in the order of their ids.
func (t *Table[ID, V]) Values() []*V {
	objects := make([]*V, 0, t.count)
	for _, first := range slices.Sorted(maps.Keys(t.pages)) {
		for _, object := range t.pages[first] {
			if object != nil {
				objects = append(objects, object)
			}
		}
	}
	return objects
}
