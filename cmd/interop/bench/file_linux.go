package main

import (
	"os"
	"syscall"
)

const openDirect = syscall.O_DIRECT

// askForHugePages gives the disk its best case: a virtual one takes small, scattered pages at half the rate.
func askForHugePages(block []byte) { _ = syscall.Madvise(block, syscall.MADV_HUGEPAGE) }

func syncData(f *os.File) error { return syscall.Fdatasync(int(f.Fd())) }
