package server

import (
	"container/list"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"

	"geminga/impl/wire"
)

const defaultHTTPConnectionsMax = 2048

// httpConnections holds one listener to so many. It makes room by closing the connection that has gone longest
// with no request under way, so that silent ones keep nobody out. If all others are busy, that is the newcomer.
type httpConnections struct {
	most int

	mutex   sync.Mutex
	open    map[net.Conn]*list.Element // Its place in resting, or nil.
	resting list.List
}

func (h *httpConnections) onState(conn net.Conn, state http.ConnState) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	place, counted := h.open[conn]
	if place != nil {
		h.resting.Remove(place)
	}
	switch {
	case state == http.StateNew, state == http.StateIdle && counted:
		h.open[conn] = h.resting.PushBack(conn)
	case state == http.StateActive && counted:
		h.open[conn] = nil
	default:
		delete(h.open, conn)
	}
	if len(h.open) > h.most {
		evicted := h.resting.Remove(h.resting.Front()).(net.Conn)
		delete(h.open, evicted)
		go func() { _ = evicted.Close() }() // Under TLS that may wait for the peer.
	}
}

// withCleanPaths refuses what the router would redirect to another object: DELETE TOPIC/subscription/.. to
// DELETE TOPIC, or NAMESPACE//clearBacklog to that of every bundle. Slashes in front change no meaning.
func withCleanPaths(routes http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		path := strings.TrimLeft(request.URL.EscapedPath(), "/")
		if strings.Contains(path, "//") || slices.ContainsFunc(strings.Split(path, "/"), wire.IsDotSegment) {
			http.Error(w, "no part of a path may be empty, . or ..", http.StatusBadRequest)
			return
		}
		routes.ServeHTTP(w, request)
	})
}
