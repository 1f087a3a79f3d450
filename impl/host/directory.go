package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

const (
	directoryMode = 0o750
	fileMode      = 0o640
)

// What a data directory holds.
const (
	MetadataFileName = "metadata.db" // Only a standalone's.
	BookieDirName    = "bookie"
	lockFileName     = "lock"
)

// ErrLocked means that another server has the data directory.
var ErrLocked = errors.New("in use by another server")

// MakeDirectory creates a directory and any missing parents, so that they outlast a power loss.
func MakeDirectory(path string) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	parent := filepath.Dir(path)
	if _, err := os.Stat(parent); errors.Is(err, fs.ErrNotExist) {
		if err := MakeDirectory(parent); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(path, directoryMode); err != nil {
		return err
	}
	// Also if it was there already: the process that made it may have been killed before its sync.
	// A parent that we may not read or write is not one in which we made anything.
	err = syncDirectory(parent)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.EINVAL) {
		return nil
	}
	return err
}

func syncDirectory(path string) error {
	directory, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(directory.Sync(), directory.Close())
}

// DirectoryLock keeps other servers out of a directory. The system releases it when the process
// ends, however that happens.
type DirectoryLock struct{ file *os.File }

// LockDirectory takes the lock, or fails at once with ErrLocked.
func LockDirectory(path string) (*DirectoryLock, error) {
	file, err := os.OpenFile(filepath.Join(path, lockFileName), os.O_RDWR|os.O_CREATE, fileMode)
	if err != nil {
		return nil, err
	}
	return lockFile(file, syscall.LOCK_EX)
}

// ShareDirectory is LockDirectory for readers, who do not keep each other out. It creates nothing, so
// it fails with fs.ErrNotExist in a directory that no server has locked before.
func ShareDirectory(path string) (*DirectoryLock, error) {
	file, err := os.Open(filepath.Join(path, lockFileName))
	if err != nil {
		return nil, err
	}
	return lockFile(file, syscall.LOCK_SH)
}

func lockFile(file *os.File, how int) (*DirectoryLock, error) {
	if err := syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB); err != nil {
		_ = file.Close() // Nothing was written to it.
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, ErrLocked
		}
		return nil, fmt.Errorf("lock %s: %w", file.Name(), err)
	}
	return &DirectoryLock{file: file}, nil
}

// Release gives the lock up. The file stays: removing it would let two servers lock two files.
func (l *DirectoryLock) Release() error { return l.file.Close() }
