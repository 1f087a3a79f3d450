package pulsar

import (
	"time"

	"geminga/impl/log"
)

type Options struct {
	Timeout time.Duration
	OnRoll  func([]*log.Log) // breaks leaks: OnRoll shows a type of geminga/impl/log
	inner   *log.Log
}

type Kind = log.Kind // breaks leaks: Kind shows a type of geminga/impl/log

func (o *Options) Log() *log.Log { return o.inner } // breaks leaks: Log shows a type of geminga/impl/log

type Open interface{ Close() } // breaks leaks: users could implement Open, so it could never gain a method

type Sealed interface {
	Close()
	seal()
}
