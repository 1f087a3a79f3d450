package log

var _ = ForAnInsideTest
