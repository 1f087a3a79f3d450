package other

import "geminga/impl/log"

var _ = log.ForAnotherModule
