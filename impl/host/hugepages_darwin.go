package host

// GatherHeap does nothing here, where a program cannot ask for huge pages.
func GatherHeap() {}
