package rest

import (
	"errors"
	"sync/atomic"
)

const (
	// largeRepliesBytesMax bounds the replies above smallReplyBytes that are being made or sent. One is always allowed.
	largeRepliesBytesMax = 256 << 20
	smallReplyBytes      = 256 << 10
)

var errRepliesWaiting = errors.New("too many large replies are being made or read: try again")

// largeRepliesBytes counts over all listeners, because memory is the process's.
var largeRepliesBytes atomic.Int64

// room is what one reply has of largeRepliesBytesMax.
type room struct{ bytes int64 }

// resize may fail with errRepliesWaiting. The room must be released even then.
func (r *room) resize(bytes int) error {
	before := r.bytes
	if r.bytes = int64(bytes); bytes <= smallReplyBytes {
		r.bytes = 0
	}
	if held := largeRepliesBytes.Add(r.bytes - before); r.bytes > before && held > max(largeRepliesBytesMax, r.bytes) {
		return errRepliesWaiting
	}
	return nil
}

func (r *room) release() { _ = r.resize(0) } // Only growth can fail.

// withRoomFor runs work that holds so many bytes of a reply, unless it fails with errRepliesWaiting.
func withRoomFor(bytes int, work func()) error {
	var r room
	defer r.release()
	if err := r.resize(bytes); err != nil {
		return err
	}
	work()
	return nil
}

// gathering keeps room for a body that grows by each partition's answer.
type gathering[Body any] struct {
	room
	body      *Body
	unweighed int
}

func gather[Body any](body *Body) *gathering[Body] { return &gathering[Body]{body: body} }

// grew is told the weight of an answer. A sum may keep little of it, so now and then the whole is weighed.
func (g *gathering[Body]) grew(bytes int) error {
	if g.unweighed += bytes; g.unweighed < max(smallReplyBytes, int(g.bytes/4)) {
		return nil
	}
	g.unweighed, bytes = 0, weigh(g.body)
	if bytes > largeRepliesBytesMax {
		return invalidf("the reply would take more than %d bytes: ask for less, or of each partition", largeRepliesBytesMax)
	}
	return g.resize(bytes)
}
