package host

// GatherHeap does nothing here, where a program cannot ask for huge pages.
func GatherHeap() {}

// ReleaseStartupPages does nothing here either.
func ReleaseStartupPages() {}
