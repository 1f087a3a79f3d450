// Package prefetch asks the CPU for memory before it is needed. It never changes what a program does.
//
// Among thousands of topics, a message finds none of its topic's thirty or so objects in the cache. Reached
// one through another, each takes a trip to memory. Asked for together, the trips overlap.
package prefetch

import "unsafe"

const (
	lineBytes = 64
	// spansMax fills a Footprint to six cache lines.
	spansMax = 45
	// sliceBytesMax is as much of a slice as is worth having on the chance that it is used.
	sliceBytesMax = 512
	// renewalUses is how long a footprint may go on naming objects that have been replaced.
	renewalUses = 256
)

// span is the address of a cache line, with the number of lines that follow it in its low bits. It keeps
// nothing alive, and it is harmless once stale.
type span uintptr

func spanOf(start unsafe.Pointer, bytes uintptr) span {
	first := uintptr(start) &^ (lineBytes - 1)
	return span(first | min((uintptr(start)+bytes-1-first)/lineBytes, lineBytes-1))
}

// Of asks for one object.
func Of[T any](object *T) {
	only := spanOf(unsafe.Pointer(object), unsafe.Sizeof(*object))
	fetch(&only, 1)
}

// Bytes asks for the start of some data. The CPU follows a longer run by itself.
func Bytes(data []byte) {
	if len(data) > 0 {
		only := spanOf(unsafe.Pointer(unsafe.SliceData(data)), min(uintptr(len(data)), 4*sliceBytesMax))
		fetch(&only, 1)
	}
}

// Source knows the objects that some work will touch.
type Source interface {
	AddTo(f *Footprint)
}

// Footprint remembers where a source's objects are, so that finding them takes no trip to memory. Its zero
// value stays empty.
type Footprint struct {
	source      Source
	uses, count uint32
	spans       [spansMax]span
}

// New returns a footprint that is empty until it has been used.
func New(source Source) *Footprint { return &Footprint{source: source} }

// Init is New in place.
func (f *Footprint) Init(source Source) { *f = Footprint{source: source} }

// Fetch asks for all the objects.
func (f *Footprint) Fetch() { fetch(&f.spans[0], int(f.count)) }

// Used now and then asks the source again: often at first, while its objects are being made.
func (f *Footprint) Used() {
	if f.uses++; f.uses%renewalUses == 0 || f.uses&(f.uses-1) == 0 {
		f.renew()
	}
}

func (f *Footprint) renew() {
	if f.count = 0; f.source != nil {
		f.source.AddTo(f)
	}
}

func (f *Footprint) add(start unsafe.Pointer, bytes uintptr) {
	if start != nil && bytes > 0 && f.count < spansMax {
		f.spans[f.count] = spanOf(start, bytes)
		f.count++
	}
}

// Add notes an object, which may be nil. A full footprint takes no more.
func Add[T any](f *Footprint, object *T) { f.add(unsafe.Pointer(object), unsafe.Sizeof(*object)) }

// AddSlice notes the first items of a slice.
func AddSlice[T any](f *Footprint, items []T) {
	f.add(unsafe.Pointer(unsafe.SliceData(items)), min(uintptr(len(items))*unsafe.Sizeof(items[0]), sliceBytesMax))
}

// AddFields notes a struct's fields, from the first given through the last.
func AddFields[First, Last any](f *Footprint, first *First, last *Last) {
	f.add(unsafe.Pointer(first), uintptr(unsafe.Pointer(last))+unsafe.Sizeof(*last)-uintptr(unsafe.Pointer(first)))
}

// AddFrom notes the objects behind an interface, if its value is a Source.
func AddFrom[Interface any](f *Footprint, value Interface) {
	if source, is := any(value).(Source); is {
		source.AddTo(f)
	}
}

// Crowd counts the owners of footprints that take turns on one loop.
type Crowd int

// crowdMin is how many it takes to push each other out of the cache.
const crowdMin = 64

// Warm asks for an owner, which holds the footprint, and for all that this names, unless the crowd is small.
// It counts as a use.
func Warm[T any](crowd Crowd, owner *T, f *Footprint) {
	if crowd >= crowdMin {
		Of(owner)
		f.Fetch()
	}
	f.Used()
}
