package host

import (
	"errors"
	"os"
	"strconv"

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

// writeDirect writes whole pages, or says ErrUnsupported. It opens the file again, because the flag
// would hold for the reads in flight too.
func writeDirect(f *os.File, pages []byte, offset int64) error {
	direct, err := os.OpenFile("/proc/self/fd/"+strconv.Itoa(int(f.Fd())), os.O_WRONLY|unix.O_DIRECT, 0)
	if err != nil {
		return errors.ErrUnsupported
	}
	aligned := takeBuffer(len(pages)).with(pages) // A large allocation starts on a page.
	defer aligned.giveBack()
	_, err = direct.WriteAt(aligned.data, offset)
	if failure := (*os.PathError)(nil); errors.As(err, &failure) {
		failure.Path = f.Name()
	}
	if errors.Is(err, unix.EINVAL) { // The disk wants another alignment.
		err = errors.ErrUnsupported
	}
	return errors.Join(err, direct.Close())
}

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
