package host

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// syncData makes a file's content and size durable, without the cost of its timestamps.
func syncData(f *os.File) error {
	err := unix.Fdatasync(int(f.Fd()))
	for errors.Is(err, unix.EINTR) {
		err = unix.Fdatasync(int(f.Fd()))
	}
	if err != nil {
		return &os.PathError{Op: "fdatasync", Path: f.Name(), Err: err}
	}
	return nil
}

// bypassPageCache has nothing to do on Linux, where pages are evicted after use.
func bypassPageCache(*os.File) {}

func evictPages(f *os.File, pages span) {
	_ = unix.Fadvise(int(f.Fd()), pages.start, pages.end-pages.start, unix.FADV_DONTNEED) // Only advice.
}

// allocate leaves it to the writes to report an error, as not every file system has fallocate.
func allocate(f *os.File, size int64) error {
	if unix.Fallocate(int(f.Fd()), 0, 0, size) == nil {
		return nil
	}
	return writeZeros(f, size)
}

// unmapPages takes a mapped file's pages out of this process. They stay in the page cache.
func unmapPages(address uintptr, size int64) {
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, address, uintptr(size), unix.MADV_DONTNEED) // Only advice.
}
