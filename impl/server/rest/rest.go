// Package rest serves Pulsar's admin and lookup routes. It only translates: a request is read, handed
// to a broker's Admin on that broker's loop, and answered in Pulsar's JSON.
package rest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"geminga/impl/auth"
	"geminga/impl/broker"
	"geminga/impl/env"
	"geminga/impl/host/certs"
	"geminga/impl/schema"
	"geminga/impl/topic"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

const (
	operationTimeout = time.Minute
	operationsMax    = 64 // At one time. Other requests wait.
)

// Backend runs work as a task on a broker's loop, and ends it if the context ends.
type Backend func(ctx context.Context, work func(*env.Task, *broker.Admin) error) error

// route is one method on one path. In a path, {T} stands for a topic's four parts and {N} for a
// namespace's two. The handler runs on the broker's loop.
type route struct {
	method, path string
	handle       func(*call) (reply, error)
}

func routes() []route {
	return slices.Concat(brokerRoutes(), namespaceRoutes(), topicRoutes(), partitionRoutes(), policyRoutes(), permissionRoutes(), transactionRoutes(), bookieRoutes(), schemaRoutes(),
		tenantRoutes(), clusterRoutes(), bundleRoutes(), propertyRoutes(), subscriptionRoutes(), replicationRoutes(), inspectionRoutes(), compactionRoutes())
}

// Register adds the routes, and answers 501 to whatever else is under Pulsar's paths. Calls are
// forwarded to other brokers over TLS, unless peerTLS is nil.
func Register(mux *http.ServeMux, backend Backend, peerTLS *certs.Source) Guard {
	return register(mux, backend, peerTLS, routes())
}

func register(mux *http.ServeMux, backend Backend, peerTLS *certs.Source, table []route) Guard {
	s := &shell{backend: backend, slots: make(chan struct{}, operationsMax), peers: newPeerClient(peerTLS), rights: rights()}
	for _, r := range table {
		for _, domain := range []string{"persistent", "non-persistent"} {
			path := strings.NewReplacer("{T}", domain+"/{tenant}/{namespace}/{topic}", "{N}", "namespaces/{tenant}/{namespace}").Replace(r.path)
			if !strings.HasPrefix(path, "/") {
				path = "/admin/v2/" + path
			}
			mux.HandleFunc(r.method+" "+path, func(w http.ResponseWriter, request *http.Request) { s.serve(w, request, r, domain) })
			if !strings.Contains(r.path, "{T}") {
				break
			}
		}
	}
	for _, prefix := range []string{"/admin/", "/lookup/"} {
		mux.Handle(prefix, s.guard(auth.ToConnect, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if general, isForBundle := withBundleInQuery(request); isForBundle {
				mux.ServeHTTP(w, general)
				return
			}
			writeError(w, fmt.Errorf("%s %.300s is %w", request.Method, request.URL.EscapedPath(), errNotImplemented))
		})))
	}
	return s.guard
}

type shell struct {
	backend Backend
	slots   chan struct{}
	peers   peerClient
	rights  map[string]auth.Right
}

func (s *shell) serve(w http.ResponseWriter, request *http.Request, r route, domain string) {
	who, err := s.authenticate(request)
	if err != nil {
		writeError(w, err)
		return
	}
	c, err := readCall(w, request, domain)
	var answer reply
	if err == nil {
		c.shell, c.identity = s, who
		err = s.run(request.Context(), func(t *env.Task, admin *broker.Admin) (err error) {
			c.task, c.admin = t, admin
			if err = c.authorize(s.rights[r.key()]); err == nil {
				answer, err = r.handle(c)
			}
			return err
		})
	}
	if moved, elsewhere := errors.AsType[*broker.NotOwnerError](err); elsewhere {
		answer, err = c.forward(moved)
	}
	respond(w, answer, err)
}

func respond(w http.ResponseWriter, answer reply, err error) {
	switch {
	case err != nil:
		writeError(w, err)
	case answer == nil:
		w.WriteHeader(http.StatusNoContent)
	default:
		answer(w)
	}
}

func (s *shell) run(ctx context.Context, work func(*env.Task, *broker.Admin) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, operationTimeout, errTimeout)
	defer cancel()
	select {
	case s.slots <- struct{}{}:
		defer func() { <-s.slots }()
		return s.backend(ctx, work)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// reply writes an answer, off the broker's loop. Nil is 204.
type reply func(http.ResponseWriter)

func asJSON[Body any](body Body) reply {
	return func(w http.ResponseWriter) { writeJSON(w, http.StatusOK, body) }
}

func asText(text string) reply {
	return func(w http.ResponseWriter) { writeBody(w, http.StatusOK, "text/plain; charset=utf-8", []byte(text)) }
}

func writeJSON[Body any](w http.ResponseWriter, status int, body Body) {
	var encoded []byte
	var err error
	if crowded := withRoomFor(weigh(body), func() { encoded, err = json.Marshal(body) }); crowded != nil {
		writeError(w, crowded)
		return
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	writeBody(w, status, "application/json", encoded)
}

func writeBody(w http.ResponseWriter, status int, contentType string, body []byte) {
	bytes := len(body)
	for _, values := range w.Header() { // A message's properties go there.
		bytes += len(values[0])
	}
	if err := withRoomFor(bytes, func() {
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.WriteHeader(status)
		_, _ = w.Write(body) // A client that has gone needs no answer.
	}); err != nil {
		clear(w.Header())
		writeError(w, err)
	}
}

// ErrUnavailable is for a Backend to return while it has no broker.
var ErrUnavailable = errors.New("the server is starting or stopping")

var (
	errMalformed      = errors.New("the request is malformed")
	errNotImplemented = errors.New("not a route that Geminga serves")
	errTimeout        = errors.New("the operation took too long, and may or may not take effect")
)

func statusOf(err error) int {
	if answer, passedOn := errors.AsType[*peerError](err); passedOn {
		return answer.status
	}
	for _, known := range []struct {
		kind   error
		status int
	}{
		{errMalformed, http.StatusBadRequest},
		{auth.ErrUnauthenticated, http.StatusUnauthorized},
		{auth.ErrForbidden, http.StatusForbidden},
		{broker.ErrNotFound, http.StatusNotFound},
		{broker.ErrWrongKind, http.StatusMethodNotAllowed},
		{broker.ErrExists, http.StatusConflict},
		{broker.ErrNotEmpty, http.StatusConflict},
		{broker.ErrInUse, http.StatusPreconditionFailed},
		{broker.ErrInvalid, http.StatusPreconditionFailed},
		{schema.ErrIncompatible, http.StatusConflict},
		{schema.ErrInvalid, http.StatusUnprocessableEntity},
		{errNotImplemented, http.StatusNotImplemented},
		{ErrUnavailable, http.StatusServiceUnavailable},
		{errRepliesWaiting, http.StatusServiceUnavailable},
		{errNotForwarded, http.StatusServiceUnavailable},
		{broker.ErrUnhealthy, http.StatusServiceUnavailable},
		{topic.ErrInterrupted, http.StatusServiceUnavailable},
		{topic.ErrBusy, http.StatusServiceUnavailable},
		{errTimeout, http.StatusGatewayTimeout},
	} {
		if errors.Is(err, known.kind) {
			return known.status
		}
	}
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		return http.StatusRequestEntityTooLarge
	case wire.HasCode(err, pb.ServerError_TransactionNotFound):
		return http.StatusNotFound
	case wire.HasCode(err, pb.ServerError_NotAllowedError):
		return http.StatusPreconditionFailed
	case wire.HasCode(err, pb.ServerError_TooManyRequests):
		return http.StatusTooManyRequests
	case wire.HasCode(err, pb.ServerError_InvalidTxnStatus):
		return http.StatusConflict
	case errors.As(err, new(*broker.NotOwnerError)):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

func writeError(w http.ResponseWriter, err error) {
	if errors.Is(err, auth.ErrUnauthenticated) {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	writeJSON(w, statusOf(err), map[string]string{"reason": err.Error()})
}

func invalidf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", broker.ErrInvalid, fmt.Sprintf(format, args...))
}
