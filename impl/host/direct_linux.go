package host

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

const stagingBytes = 2 * hugePageBytes

// staging is the memory from which the process writes past the page cache. A virtual disk takes small,
// scattered pages at half the rate, which is slower than the page cache: so it is huge pages or nothing.
var (
	staging      = sync.OnceValue(func() []byte { return mapHugePages(stagingBytes) })
	stagingInUse sync.Mutex
)

// writeDirect writes whole pages, or says ErrUnsupported. It opens the file again, because the flag
// would hold for the reads in flight too.
func writeDirect(f *os.File, pages []byte, offset int64) error {
	if staging() == nil || !stagingInUse.TryLock() { // One file's slow disk must not hold up another.
		return errors.ErrUnsupported
	}
	defer stagingInUse.Unlock()
	direct, err := os.OpenFile("/proc/self/fd/"+strconv.Itoa(int(f.Fd())), os.O_WRONLY|unix.O_DIRECT, 0)
	if err != nil {
		return errors.ErrUnsupported
	}
	err = writeStaged(direct, pages, offset)
	if failure := (*os.PathError)(nil); errors.As(err, &failure) {
		failure.Path = f.Name()
	}
	if errors.Is(err, unix.EINVAL) { // The disk wants another alignment.
		err = errors.ErrUnsupported
	}
	return errors.Join(err, direct.Close())
}

func writeStaged(direct *os.File, pages []byte, offset int64) error {
	for part := range slices.Chunk(pages, stagingBytes) {
		if _, err := direct.WriteAt(staging()[:copy(staging(), part)], offset); err != nil {
			return err
		}
		offset += int64(len(part))
	}
	return nil
}
