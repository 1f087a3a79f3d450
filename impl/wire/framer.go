package wire

import (
	"encoding/binary"
	"fmt"
)

const (
	// keptBytesMax is the largest buffer that a Framer holds on to between frames, or sharingBytesMax if it has Spares.
	keptBytesMax    = 256 << 10
	sharingBytesMax = 4 << 10

	sparesMax     = 8
	spareBytesMax = 2 << 20
)

// Spares are large buffers for split frames, which any number of one loop's framers share. The zero value has none yet.
type Spares struct{ buffers [][]byte }

// Framer cuts a byte stream into frames. Only a frame that spans chunks is copied.
//
// Feed it a chunk, then call Next until it has no frame. To stop before that, call Hold; Next then
// goes on at any later time, with or without another Feed.
type Framer struct {
	// FrameBytesMax bounds a frame, its size field included. Zero means the protocol's default.
	FrameBytesMax int
	Spares        *Spares // May be nil.

	kept  []byte // Copied bytes, which come before chunk in the stream.
	start int    // How much of kept has been handed out.
	chunk []byte // Borrowed from the caller.
}

// Feed lends the next bytes of the stream, until Next runs out of frames or Hold is called.
func (f *Framer) Feed(chunk []byte) {
	if f.start > 0 {
		f.kept, f.start = f.kept[:copy(f.kept, f.kept[f.start:])], 0
	}
	f.Hold()
	f.chunk = chunk
}

// Hold copies what is left of the chunk, so that the caller may reuse it.
func (f *Framer) Hold() {
	f.keep(f.chunk)
	f.chunk = nil
}

func (f *Framer) keep(data []byte) {
	if needed := len(f.kept) + len(data); needed > cap(f.kept) && needed > sharingBytesMax && cap(f.kept) <= sharingBytesMax && f.Spares != nil {
		if last := len(f.Spares.buffers) - 1; last >= 0 {
			f.kept, f.Spares.buffers[last] = append(f.Spares.buffers[last], f.kept...), nil
			f.Spares.buffers = f.Spares.buffers[:last]
		}
	}
	f.kept = append(f.kept, data...)
}

// shed gives up an empty buffer that is too large to keep.
func (f *Framer) shed() {
	switch spares := f.Spares; {
	case cap(f.kept) <= sharingBytesMax, spares == nil && cap(f.kept) <= keptBytesMax:
		return
	case spares != nil && len(spares.buffers) < sparesMax && cap(f.kept) <= spareBytesMax:
		spares.buffers = append(spares.buffers, f.kept)
	}
	f.kept = nil
}

// Buffered is the number of bytes that were fed and have not come out as frames.
func (f *Framer) Buffered() int { return len(f.kept) - f.start + len(f.chunk) }

// HeldBytes is the memory that those bytes occupy, once Next has run out of frames.
func (f *Framer) HeldBytes() int {
	if f.Buffered() == 0 {
		return 0
	}
	return cap(f.kept)
}

// Next returns the next whole frame, if there is one. The frame is valid until the next call of
// Next or Feed, and no longer than the chunk. After an error the stream is of no further use.
func (f *Framer) Next() (frame Frame, ok bool, err error) {
	var whole []byte
	if f.start < len(f.kept) {
		whole, err = f.nextKept()
	} else {
		whole, err = f.nextInPlace()
	}
	if whole == nil {
		return Frame{}, false, err
	}
	frame, err = ParseFrame(whole)
	return frame, err == nil, err
}

func (f *Framer) nextInPlace() ([]byte, error) {
	f.kept, f.start = f.kept[:0], 0
	f.shed()
	if len(f.chunk) >= sizeBytes {
		size, err := f.frameBytes(f.chunk)
		if err != nil {
			return nil, err
		}
		if size <= len(f.chunk) {
			whole := f.chunk[:size]
			f.chunk = f.chunk[size:]
			return whole, nil
		}
	}
	f.Hold()
	return nil, nil
}

func (f *Framer) nextKept() ([]byte, error) {
	if !f.topUp(sizeBytes) {
		return nil, nil
	}
	size, err := f.frameBytes(f.kept[f.start:])
	if err != nil || !f.topUp(size) {
		return nil, err
	}
	f.start += size
	return f.kept[f.start-size : f.start], nil
}

// topUp takes from the chunk until so many bytes are kept. Memory grows with what has arrived, not
// with what a peer announces.
func (f *Framer) topUp(size int) bool {
	missing := max(size-(len(f.kept)-f.start), 0)
	taken := min(missing, len(f.chunk))
	f.keep(f.chunk[:taken])
	f.chunk = f.chunk[taken:]
	return taken == missing
}

func (f *Framer) frameBytes(head []byte) (int, error) {
	limit := f.FrameBytesMax
	if limit == 0 {
		limit = DefaultMessageBytesMax + FramePaddingBytes
	}
	size := int64(binary.BigEndian.Uint32(head)) + sizeBytes
	if size > int64(limit) {
		return 0, fmt.Errorf("%w: %d bytes, and the limit is %d", errFrameTooLarge, size, limit)
	}
	return int(size), nil
}
