package host_test

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"geminga/impl/env"
	"geminga/impl/host"
)

func TestAFullDiskIsToldApart(t *testing.T) {
	directory := t.TempDir()
	require.NoError(t, os.Symlink("/dev/full", filepath.Join(directory, "full")))
	runTask(t, start(t, host.Options{Disk: directory}), func(task *env.Task, e *env.Env) {
		f, err := env.Await(task, func(done func(env.File, error)) { e.Disk.Open(task.Scope(), "full", done) })
		if !assert.NoError(t, err) {
			return
		}
		for _, data := range [][]byte{[]byte("x"), make([]byte, 2<<20)} {
			assert.ErrorIs(t, env.AwaitDone(task, func(done func(error)) { f.WriteSync(task.Scope(), data, 0, done) }), env.ErrDiskFull)
		}
	})
}

func TestLargeWritesAtAnyOffsetMixWithSmallOnesAndWithReads(t *testing.T) {
	directory, random := t.TempDir(), rand.NewChaCha8([32]byte{})
	var want []byte
	runTask(t, start(t, host.Options{Disk: directory}), func(task *env.Task, e *env.Env) {
		f, err := env.Await(task, func(done func(env.File, error)) { e.Disk.Create(task.Scope(), "mixed", done) })
		if !assert.NoError(t, err) {
			return
		}
		for _, write := range []struct{ back, length int }{
			{0, 1 << 20}, {0, 1<<20 + 1}, {0, 32}, {32, 1<<20 + 4062}, {0, 1 << 20}, {2 << 20, 3 << 20}, {0, 9 << 20}, {0, 7},
		} {
			data, offset := make([]byte, write.length), len(want)-write.back
			_, _ = random.Read(data)
			want = append(want[:offset], data...)
			assert.NoError(t, env.AwaitDone(task, func(done func(error)) { f.WriteSync(task.Scope(), data, int64(offset), done) }))
			got := make([]byte, len(want)+1)
			n, err := env.Await(task, func(done func(int, error)) { f.Read(task.Scope(), got, 0, done) })
			assert.NoError(t, err)
			assert.True(t, bytes.Equal(want, got[:n]), "after %+v", write)
		}
	})
	stored, err := os.ReadFile(filepath.Join(directory, "mixed"))
	require.NoError(t, err)
	require.True(t, bytes.Equal(want, stored))
}

func TestARemovedFileStaysWholeForWhoeverStillHasIt(t *testing.T) {
	const size = 8 << 20
	directory, content := t.TempDir(), bytes.Repeat([]byte("x"), size)
	for _, name := range []string{"open", "linked", "unused"} {
		require.NoError(t, os.WriteFile(filepath.Join(directory, name), content, 0o600))
	}
	backup := filepath.Join(t.TempDir(), "backup")
	require.NoError(t, os.Link(filepath.Join(directory, "linked"), backup))
	lengthOf := func(name string) func() int64 {
		witness, err := os.Open(filepath.Join(directory, name))
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, witness.Close()) })
		return func() int64 {
			length, _ := witness.Seek(0, io.SeekEnd)
			return length
		}
	}
	open, unused := lengthOf("open"), lengthOf("unused")
	var space syscall.Statfs_t
	require.NoError(t, syscall.Statfs(directory, &space))
	roomy := space.Bavail > space.Blocks/7 // Otherwise it is all freed at once, when the witnesses close.

	runTask(t, start(t, host.Options{Disk: directory}), func(task *env.Task, e *env.Env) {
		f, err := env.Await(task, func(done func(env.File, error)) { e.Disk.Open(task.Scope(), "open", done) })
		if !assert.NoError(t, err) {
			return
		}
		for _, name := range []string{"linked", "unused", "open"} {
			assert.NoError(t, env.AwaitDone(task, func(done func(error)) { e.Disk.Remove(task.Scope(), name, done) }))
		}
		for roomy && unused() > 0 {
			task.Sleep(time.Millisecond)
		}
		task.Sleep(50 * time.Millisecond)
		assert.EqualValues(t, size, open())
		for f.Close(); roomy && open() > 0; {
			task.Sleep(time.Millisecond)
		}
	})
	left, err := os.ReadDir(directory)
	require.NoError(t, err)
	require.Empty(t, left)
	kept, err := os.ReadFile(backup)
	require.NoError(t, err)
	require.True(t, bytes.Equal(content, kept))
}

func TestReadingABacklogDoesNotFillThePageCache(t *testing.T) {
	const size, block = 64 << 20, 256 << 10
	directory := t.TempDir()
	raw, err := os.Create(filepath.Join(directory, "backlog"))
	require.NoError(t, err)
	_, err = raw.Write(make([]byte, size))
	require.NoError(t, errors.Join(err, raw.Sync(), unix.Fadvise(int(raw.Fd()), 0, 0, unix.FADV_DONTNEED)))
	mapped, err := unix.Mmap(int(raw.Fd()), 0, size, unix.PROT_READ, unix.MAP_SHARED)
	require.NoError(t, errors.Join(err, raw.Close()))
	t.Cleanup(func() { assert.NoError(t, unix.Munmap(mapped)) })
	cachedBytes := func() int {
		pages := make([]byte, size/os.Getpagesize())
		_, _, failure := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&mapped[0])), size, uintptr(unsafe.Pointer(&pages[0])))
		require.Zero(t, failure)
		return bytes.Count(pages, []byte{1}) * os.Getpagesize()
	}
	if cachedBytes() > 0 {
		t.Skip("this file system keeps its files in memory")
	}

	runTask(t, start(t, host.Options{Disk: directory}), func(task *env.Task, e *env.Env) {
		f, err := env.Await(task, func(done func(env.File, error)) { e.Disk.Open(task.Scope(), "backlog", done) })
		into := make([]byte, block)
		for offset := int64(0); assert.NoError(t, err) && offset < size; offset += block {
			_, err = env.Await(task, func(done func(int, error)) { f.Read(task.Scope(), into, offset, done) })
		}
	})
	require.Less(t, cachedBytes(), size/2)
}

func TestTheKernelHoldsLittleForAPeerThatDoesNotRead(t *testing.T) {
	listener, err := host.Listen(loopback, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	stalled, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	require.NoError(t, stalled.(*net.TCPConn).SetReadBuffer(16<<10))
	accepted, err := listener.Accept()
	require.NoError(t, err)
	require.NoError(t, accepted.SetWriteDeadline(time.Now().Add(200*time.Millisecond)))
	taken, err := accepted.Write(make([]byte, 8<<20))
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
	require.Less(t, taken, 512<<10)
	require.NoError(t, errors.Join(stalled.Close(), accepted.Close(), listener.Close()))
}

func TestLargeWritesToSeveralFilesAtOnceStayApart(t *testing.T) {
	const files, rounds, length = 4, 5, 1<<20 + 100
	directory := t.TempDir()
	content := func(file int) []byte { return bytes.Repeat([]byte{byte('a' + file)}, length) }
	runTask(t, start(t, host.Options{Disk: directory}), func(task *env.Task, e *env.Env) {
		var open []env.File
		for i := range files {
			f, err := env.Await(task, func(done func(env.File, error)) { e.Disk.Create(task.Scope(), strconv.Itoa(i), done) })
			if !assert.NoError(t, err) {
				return
			}
			open = append(open, f)
		}
		assert.NoError(t, env.AwaitDone(task, func(done func(error)) {
			var results []error
			for n := range files * rounds {
				open[n%files].WriteSync(task.Scope(), content(n%files), int64(n/files*length), func(err error) {
					if results = append(results, err); len(results) == files*rounds {
						done(errors.Join(results...))
					}
				})
			}
		}))
	})
	for i := range files {
		stored, err := os.ReadFile(filepath.Join(directory, strconv.Itoa(i)))
		require.NoError(t, err)
		require.True(t, bytes.Equal(bytes.Repeat(content(i), rounds), stored), "file %d", i)
	}
}
