package topic

import "geminga/impl/log"

var (
	_                      = log.New().Read()
	_ interface{ Flush() } = log.New()
)
