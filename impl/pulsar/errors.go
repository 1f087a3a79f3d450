package pulsar

import (
	"errors"
	"fmt"

	"geminga/impl/client"
	"geminga/impl/env"
	"geminga/impl/host"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// Test for these with errors.Is.
var (
	// ErrClosed means that the client, producer, consumer or reader was closed.
	ErrClosed = client.ErrClosed
	// ErrTimeout means that a time limit of the options passed. The work may still take effect.
	ErrTimeout = env.ErrTimeout
	// ErrTooLarge means that a message is above the broker's limit: see Chunking.
	ErrTooLarge = client.ErrTooLarge
	// ErrSeek means that an ack was dropped, because its message was received before a seek.
	ErrSeek = client.ErrSeek
	// ErrUnreadable means that a message is damaged, encrypted, or short of some chunks.
	ErrUnreadable = errors.New("unreadable message")
	// ErrNotFound means that the topic, subscription or schema does not exist.
	ErrNotFound = errors.New("not found")
	// ErrBusy means that another producer or consumer is in the way.
	ErrBusy = errors.New("busy")
	// ErrFenced means that another producer has the topic to itself.
	ErrFenced = errors.New("fenced")
	// ErrSchema means that a schema is not valid or does not fit the topic, or that the topic demands one.
	ErrSchema = errors.New("schema refused")
	// ErrTerminated means that the topic takes no more messages.
	ErrTerminated = errors.New("topic terminated")
	// ErrQuota means that the topic's backlog is above its quota.
	ErrQuota = errors.New("backlog quota exceeded")
	// ErrRefused means that a policy or a limit does not allow it.
	ErrRefused = errors.New("refused")
	// ErrUnauthenticated means that the broker did not accept the client's credentials.
	ErrUnauthenticated = errors.New("not authenticated")
	// ErrForbidden means that the client's role lacks the right, or has lost it.
	ErrForbidden = errors.New("forbidden")

	// ErrAborted means that none of a transaction's sends and acks will ever take effect.
	ErrAborted = client.ErrAborted
	// ErrCommitted means that an Abort came too late.
	ErrCommitted = client.ErrCommitted
	// ErrOutcomeUnknown means that a transaction may have ended either way, or not yet. Repeat the
	// call, or ask TxnStatus.
	ErrOutcomeUnknown = client.ErrOutcomeUnknown
	// ErrTxnEnded means that a send or ack came after its transaction's end, or its timeout.
	ErrTxnEnded = client.ErrTxnEnded
	// ErrConflict means that a message is acked already, or held by another transaction.
	ErrConflict = errors.New("conflict")
	// ErrRewound means that a transaction's cumulative ack was dropped, because the consumer has
	// started over since it got the message.
	ErrRewound = client.ErrRewound
)

// classify adds the exported error that stands for a cause.
func classify(err error) error {
	if errors.Is(err, host.ErrStopped) {
		return ErrClosed
	}
	refusal, refused := errors.AsType[*wire.Error](err)
	if !refused {
		return err
	}
	var class error
	switch refusal.Code {
	case pb.ServerError_TopicNotFound, pb.ServerError_SubscriptionNotFound:
		class = ErrNotFound
	case pb.ServerError_ConsumerBusy, pb.ServerError_ProducerBusy:
		class = ErrBusy
	case pb.ServerError_AuthenticationError:
		class = ErrUnauthenticated
	case pb.ServerError_AuthorizationError:
		class = ErrForbidden
	case pb.ServerError_ProducerFenced:
		class = ErrFenced
	case pb.ServerError_IncompatibleSchema:
		class = ErrSchema
	case pb.ServerError_TopicTerminatedError:
		class = ErrTerminated
	case pb.ServerError_ProducerBlockedQuotaExceededError, pb.ServerError_ProducerBlockedQuotaExceededException:
		class = ErrQuota
	case pb.ServerError_NotAllowedError:
		class = ErrRefused
	case pb.ServerError_TransactionConflict:
		class = ErrConflict
	case pb.ServerError_InvalidTxnStatus:
		class = ErrTxnEnded
	default:
		return err
	}
	return fmt.Errorf("%w: %w", class, err)
}
