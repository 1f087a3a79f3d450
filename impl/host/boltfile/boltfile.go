// Package boltfile reads a bbolt file that may be damaged. bbolt itself trusts its pages: given bad
// ones it faults, or goes round a cycle until memory ends, and it cannot say where a key lies.
package boltfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"math"
)

// bbolt's format 2, in the machine's byte order. An element's position counts from the element.
//
//	page      | id (8) | kind (2) | count (2) | further pages (4) | elements | keys and values |
//	branch    | position (4) | key length (4) | page (8) |
//	leaf      | is a bucket (4) | position (4) | key length (4) | value length (4) |
//	bucket    | root page (8) | sequence (8) | a leaf page, if the root is 0 |
//	root page | magic (4) | version (4) | page size (4) | flags (4) | bucket | free list (8) | pages (8) | commit (8) | FNV-1a (8) |
const (
	pageHeadBytes = 16
	elementBytes  = 16
	bucketBytes   = 16
	rootBytes     = 64
	rootPages     = 2

	kindBranch   = 0x01
	kindLeaf     = 0x02
	kindFreeList = 0x10

	magic            = 0xED0CDAED
	version          = 2
	pageBytesMin     = 1 << 10
	pageBytesMax     = 1 << 20
	noFreeList       = math.MaxUint64
	countInFirstWord = math.MaxUint16
)

// errNotBolt means that neither root page is intact.
var errNotBolt = errors.New("it is not a bbolt file, or both of its root pages are damaged")

var order = binary.NativeEndian

// Pair is a key and its value, which point into the file's content.
type Pair struct {
	Key, Value []byte
	Offset     int64 // Of the key. The value follows it.
}

// Flaw is a place where the file's structure is wrong.
type Flaw struct {
	Offset int64
	What   string
}

// Contents is all that can be reached.
type Contents struct {
	Buckets map[string][]Pair // Those of the top level, in the order of the file.
	Flaws   []Flaw
}

type root struct{ pageBytes, top, freeList, pages, commit uint64 }

type walk struct {
	Contents
	root
	file    []byte
	claimed []bool
}

// extent is a page, with its further pages or within a value.
type extent struct {
	data   []byte
	offset uint64
}

// bounds are the keys that a page may hold: from low up to high. Nil is no bound.
type bounds struct{ low, high []byte }

// Read walks the newest commit of a file.
func Read(file []byte) (Contents, error) {
	w := &walk{file: file, Contents: Contents{Buckets: map[string][]Pair{}}}
	if !w.chooseRoot() {
		return Contents{}, errNotBolt
	}
	if whole := uint64(len(file)) / w.pageBytes; whole < w.pages {
		w.flaw(uint64(len(file)), "the file ends here, before the last of its %d pages", w.pages)
		w.pages = whole
	}
	w.claimed = make([]bool, w.pages)
	w.tree(w.top, 0, bounds{}, w.bucket)
	if w.freeList != noFreeList {
		w.checkFreeList()
	}
	return w.Contents, nil
}

func (w *walk) flaw(offset uint64, what string, arguments ...any) {
	w.Flaws = append(w.Flaws, Flaw{Offset: int64(offset), What: fmt.Sprintf(what, arguments...)})
}

func (w *walk) chooseRoot() (found bool) {
	first, firstIntact := w.rootAt(0)
	second, secondIntact := w.rootAt(first.pageBytes)
	for size := uint64(pageBytesMin); !firstIntact && size <= pageBytesMax; size *= 2 {
		if second, secondIntact = w.rootAt(size); secondIntact {
			break
		}
	}
	const lost = "a root page fails its checksum, so the last commit may be lost"
	switch {
	case !firstIntact:
		w.flaw(0, lost)
	case !secondIntact:
		w.flaw(first.pageBytes, lost)
	}
	if w.root = first; !firstIntact || secondIntact && second.commit > first.commit {
		w.root = second
	}
	return firstIntact || secondIntact
}

func (w *walk) rootAt(offset uint64) (r root, intact bool) {
	if offset+pageHeadBytes+rootBytes > uint64(len(w.file)) {
		return r, false
	}
	b, sum := w.file[offset+pageHeadBytes:], fnv.New64a()
	_, _ = sum.Write(b[:56]) // It never fails.
	size := uint64(order.Uint32(b[8:]))
	if order.Uint32(b) != magic || order.Uint32(b[4:]) != version || order.Uint64(b[56:]) != sum.Sum64() || size < pageBytesMin {
		return r, false
	}
	return root{pageBytes: size, top: order.Uint64(b[16:]), freeList: order.Uint64(b[32:]), pages: order.Uint64(b[40:]), commit: order.Uint64(b[48:])}, true
}

// claim gives each page one use, which also ends any cycle.
func (w *walk) claim(id, namedAt uint64) bool {
	if id < rootPages || id >= w.pages || w.claimed[id] {
		w.flaw(namedAt, "page %d is named here, and is outside the file or has another use", id)
		return false
	}
	w.claimed[id] = true
	return true
}

func (w *walk) page(id, namedAt uint64) (p extent, valid bool) {
	if !w.claim(id, namedAt) {
		return p, false
	}
	p.offset = id * w.pageBytes
	if order.Uint64(w.file[p.offset:]) != id {
		w.flaw(p.offset, "page %d has the number of another", id)
		return p, false
	}
	end := id + 1 + uint64(order.Uint32(w.file[p.offset+12:]))
	for further := id + 1; further < end; further++ {
		if !w.claim(further, p.offset) {
			return p, false
		}
	}
	p.data = w.file[p.offset : end*w.pageBytes]
	return p, true
}

func (p extent) kind() uint16 { return order.Uint16(p.data[8:]) }

func (p extent) count() uint64 { return uint64(order.Uint16(p.data[10:])) }

func (w *walk) tree(id, namedAt uint64, within bounds, visit func(pair Pair, isBucket bool)) {
	if p, valid := w.page(id, namedAt); valid {
		w.node(p, within, visit)
	}
}

// element has a child in a branch, and a value in a leaf.
type element struct {
	Pair
	at, child uint64
	isBucket  bool
}

func (w *walk) node(p extent, within bounds, visit func(pair Pair, isBucket bool)) {
	elements := w.elements(p)
	for i, e := range elements {
		below := bounds{low: e.Key, high: within.high}
		if i+1 < len(elements) {
			below.high = elements[i+1].Key
		}
		if bytes.Compare(e.Key, within.low) < 0 || below.high != nil && bytes.Compare(e.Key, below.high) >= 0 {
			w.flaw(uint64(e.Offset), "the key %.200q is out of order", e.Key)
		}
		if p.kind() == kindBranch {
			w.tree(e.child, e.at, below, visit)
		} else {
			visit(e.Pair, e.isBucket)
		}
	}
}

func (w *walk) elements(p extent) (elements []element) {
	size := uint64(len(p.data))
	if size < pageHeadBytes || p.kind() != kindBranch && p.kind() != kindLeaf || pageHeadBytes+p.count()*elementBytes > size {
		w.flaw(p.offset, "the head of a page is damaged")
		return nil
	}
	for i := range p.count() {
		at := pageHeadBytes + i*elementBytes
		field := func(n uint64) uint64 { return uint64(order.Uint32(p.data[at+4*n:])) }
		e := element{at: p.offset + at}
		var start, keyBytes, valueBytes uint64
		if p.kind() == kindBranch {
			start, keyBytes, e.child = at+field(0), field(1), order.Uint64(p.data[at+8:])
		} else {
			e.isBucket, start, keyBytes, valueBytes = field(0)&1 != 0, at+field(1), field(2), field(3)
		}
		if start+keyBytes+valueBytes > size {
			w.flaw(e.at, "a key or its value lies outside its page")
			continue
		}
		e.Pair = Pair{Key: p.data[start:][:keyBytes], Value: p.data[start+keyBytes:][:valueBytes], Offset: int64(p.offset + start)}
		elements = append(elements, e)
	}
	return elements
}

func (w *walk) bucket(named Pair, isBucket bool) {
	at := uint64(named.Offset) + uint64(len(named.Key))
	if !isBucket || len(named.Value) < bucketBytes {
		w.flaw(at, "%.200q is not a bucket", named.Key)
		return
	}
	var pairs []Pair
	collect := func(pair Pair, nested bool) {
		if nested {
			w.flaw(uint64(pair.Offset), "the key %.200q is marked as a bucket", pair.Key)
		}
		pairs = append(pairs, pair)
	}
	if top := order.Uint64(named.Value); top != 0 {
		w.tree(top, at, bounds{}, collect)
	} else {
		w.node(extent{data: named.Value[bucketBytes:], offset: at + bucketBytes}, bounds{}, collect)
	}
	w.Buckets[string(named.Key)] = pairs
}

// checkFreeList matters because bbolt overwrites whatever that names.
func (w *walk) checkFreeList() {
	p, valid := w.page(w.freeList, 0)
	if !valid {
		return
	}
	count, at := p.count(), uint64(pageHeadBytes)
	if count == countInFirstWord {
		count, at = order.Uint64(p.data[at:]), at+8
	}
	if p.kind() != kindFreeList || count > (uint64(len(p.data))-at)/8 {
		w.flaw(p.offset, "the head of the list of free pages is damaged")
		return
	}
	for i := range count {
		w.claim(order.Uint64(p.data[at+8*i:]), p.offset+at+8*i)
	}
	for id := uint64(rootPages); id < w.pages && len(w.Flaws) == 0; id++ {
		if !w.claimed[id] {
			w.flaw(id*w.pageBytes, "page %d is neither in use nor free", id)
		}
	}
}
