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

var errRepliesWaiting = errors.New("too many large replies are waiting for their clients to read them: try again")

// largeRepliesBytes counts over all listeners, because memory is the process's.
var largeRepliesBytes atomic.Int64

// withRoomFor runs work that holds so many bytes of a reply, unless it fails with errRepliesWaiting.
func withRoomFor(bytes int, work func()) error {
	if bytes > smallReplyBytes {
		held := largeRepliesBytes.Add(int64(bytes))
		defer largeRepliesBytes.Add(-int64(bytes))
		if held > max(largeRepliesBytesMax, int64(bytes)) {
			return errRepliesWaiting
		}
	}
	work()
	return nil
}
