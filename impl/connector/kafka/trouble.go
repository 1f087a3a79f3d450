package kafka

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"geminga/impl/pulsar"
)

// isFinal reports whether only a person can mend an error's cause.
func isFinal(err error) bool {
	if refusal, refused := errors.AsType[*kerr.Error](err); refused {
		// Old brokers answer UnknownServerError while they start and stop.
		return !refusal.Retriable && refusal.Code != kerr.UnknownServerError.Code
	}
	return slices.ContainsFunc([]error{
		errLost, errReplaced, errUnreadable,
		pulsar.ErrUnauthenticated, pulsar.ErrForbidden, pulsar.ErrNotFound, pulsar.ErrTerminated, pulsar.ErrSchema, pulsar.ErrRefused,
	}, func(final error) bool { return errors.Is(err, final) })
}

// trouble logs a run of failures without flooding the log.
type trouble struct {
	log          *slog.Logger
	beat         time.Duration
	began, noted time.Time // Zero while all is well.
}

// retry repeats an attempt until the context ends or it fails for good, and at once if it returns nil.
func (t *trouble) retry(ctx context.Context, final func(error) bool, attempt func() error) error {
	for {
		err := attempt()
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err == nil:
			continue
		case final(err):
			return err
		}
		t.note(err)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(t.beat / 2):
		}
	}
}

func (t *trouble) note(cause error) {
	if t.began.IsZero() {
		t.began = time.Now()
	}
	handover := errors.Is(cause, pulsar.ErrBusy) && time.Since(t.began) < beatsToAbsence*t.beat
	if !handover && time.Since(t.noted) >= beatsToComplaint*t.beat {
		t.log.Warn("trying again", "cause", cause)
		t.noted = time.Now()
	}
}

func (t *trouble) end() {
	if !t.noted.IsZero() {
		t.log.Info("going on")
	}
	t.began, t.noted = time.Time{}, time.Time{}
}
