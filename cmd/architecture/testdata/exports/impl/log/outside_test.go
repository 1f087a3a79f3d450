package log_test

import "geminga/impl/log"

var _ = log.ForAnOutsideTest
