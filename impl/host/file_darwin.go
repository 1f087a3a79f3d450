package host

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// syncData relies on Go's use of F_FULLFSYNC, the only sync on macOS that outlasts a power loss.
func syncData(f *os.File) error { return f.Sync() }

func bypassPageCache(f *os.File) {
	_, _ = unix.FcntlInt(f.Fd(), unix.F_NOCACHE, 1) // Only advice.
}

// writeDirect is not needed on macOS, where no write is cached.
func writeDirect(*os.File, []byte, int64) error { return errors.ErrUnsupported }

// evictPages has nothing to do on macOS, where the pages were never kept.
func evictPages(*os.File, span) {}

func allocate(f *os.File, size int64) error { return writeZeros(f, size) }

// unmapPages leaves the pages to macOS.
func unmapPages(uintptr, int64) {}
