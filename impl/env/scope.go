package env

// Scope is a lifetime: a connection, one ownership of a topic, a node's life. Tasks, timers and
// callbacks belong to a scope, and once it is closed none of them runs again. That is the one guard
// against stale completions.
type Scope struct {
	loop   *Loop
	closed bool
	last   *Hook // The newest of the hooks that Close runs.
	parent Hook  // Ties this scope to the one that it is a child of.
}

// Hook is something to do when a scope closes.
type Hook struct {
	scope      *Scope
	prev, next *Hook
	owner      hookOwner
}

// hookOwner is not a plain func, which would cost every timer, task and scope one more allocation.
type hookOwner interface{ onClose() }

type releaseFunc func()

func (release releaseFunc) onClose() { release() }

func (s *Scope) onClose() { s.Close() }

// Loop is the loop that the scope's work runs on.
func (s *Scope) Loop() *Loop { return s.loop }

// Closed reports whether the scope has ended.
func (s *Scope) Closed() bool { return s.closed }

// Child returns a scope that closes no later than this one.
func (s *Scope) Child() *Scope {
	child := &Scope{loop: s.loop, closed: s.closed}
	if !s.closed {
		child.parent.owner = child
		s.link(&child.parent)
	}
	return child
}

// Close ends the scope and its children, newest first. A task that closes its own scope runs on
// until its next wait. Closing twice does nothing.
func (s *Scope) Close() {
	if s.closed {
		return
	}
	s.closed = true
	s.parent.Cancel()
	for s.last != nil {
		hook := s.last
		hook.Cancel()
		hook.owner.onClose()
	}
}

// OnClose runs release inside Close, or at once if the scope is closed. It is for giving things
// back, not for new work.
func (s *Scope) OnClose(release func()) *Hook {
	hook := &Hook{owner: releaseFunc(release)}
	if s.closed {
		release()
	} else {
		s.link(hook)
	}
	return hook
}

// Post runs a callback later in this turn, unless the scope has closed by then.
func (s *Scope) Post(run func()) {
	if !s.closed {
		s.loop.ready.Push(queuedJob{scope: s, job: jobFunc(run)})
	}
}

func (s *Scope) link(hook *Hook) {
	hook.scope, hook.prev, hook.next = s, s.last, nil
	if s.last != nil {
		s.last.next = hook
	}
	s.last = hook
}

// Cancel keeps the hook from running.
func (h *Hook) Cancel() {
	if h.scope == nil {
		return
	}
	if h.prev != nil {
		h.prev.next = h.next
	}
	if h.next != nil {
		h.next.prev = h.prev
	} else {
		h.scope.last = h.prev
	}
	h.scope, h.prev, h.next = nil, nil, nil
}
