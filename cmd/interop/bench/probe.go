package main

import (
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	directWrite   = "direct write"
	syncedAppend  = "4 KiB append with sync"
	roundTrip     = "loopback round trip"
	appendAndTrip = "their sum"

	probeRepeats = 1000
)

func (t *trial) withFile(flags int, use func(*os.File) error) error {
	path := filepath.Join(t.data, "probe")
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL|flags, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(use(file), file.Close(), os.Remove(path))
}

func writeAndSync(file *os.File, block []byte) error {
	if _, err := file.Write(block); err != nil {
		return err
	}
	return syncData(file)
}

// probeBandwidth appends past the page cache, and syncs once at the end.
func probeBandwidth(t *trial) error {
	block, err := unix.Mmap(-1, 0, 4*mebibyte, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE) // For its alignment.
	if err != nil {
		return err
	}
	askForHugePages(block)
	_, _ = rand.Read(block) // It never fails.
	room := t.room()
	return errors.Join(t.withFile(openDirect, func(file *os.File) error {
		began, total := time.Now(), int64(0)
		for ; time.Since(began) < t.Sustain/3 && total < room && t.ctx.Err() == nil; total += int64(len(block)) {
			if _, err := file.Write(block); err != nil {
				return err
			}
		}
		if err := syncData(file); err != nil {
			return err
		}
		elapsed := time.Since(began).Seconds()
		t.record(directWrite, figures{bandwidth: float64(total) / elapsed / 1e6, seconds: elapsed})
		return nil
	}), unix.Munmap(block))
}

func probeLatency(t *trial) error {
	block := make([]byte, 4*kibibyte)
	_, _ = rand.Read(block) // It never fails.
	var appendMillis float64
	err := t.withFile(0, func(file *os.File) (err error) {
		appendMillis, err = medianMillis(func() error { return writeAndSync(file, block) })
		return err
	})
	if err != nil {
		return err
	}
	tripMillis, err := timeRoundTrip(block[:kibibyte])
	if err != nil {
		return err
	}
	t.record(syncedAppend, figures{p50: appendMillis})
	t.record(roundTrip, figures{p50: tripMillis})
	t.record(appendAndTrip, figures{p50: appendMillis + tripMillis})
	return nil
}

func timeRoundTrip(message []byte) (millis float64, err error) {
	listener, err := net.Listen("tcp", address("0"))
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, listener.Close()) }()
	go func() {
		if peer, err := listener.Accept(); err == nil {
			// Hiding its methods keeps io.Copy from splicing. Any error shows at the other end.
			_, _ = io.Copy(struct{ io.Writer }{peer}, struct{ io.Reader }{peer})
			_ = peer.Close()
		}
	}()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return 0, err
	}
	millis, err = medianMillis(func() error {
		if _, err := conn.Write(message); err != nil {
			return err
		}
		_, err := io.ReadFull(conn, message)
		return err
	})
	return millis, errors.Join(err, conn.Close())
}

func medianMillis(step func() error) (float64, error) {
	times := make([]time.Duration, probeRepeats)
	for i := range times {
		began := time.Now()
		if err := step(); err != nil {
			return 0, err
		}
		times[i] = time.Since(began)
	}
	slices.Sort(times)
	return millis(times[len(times)/2]), nil
}

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
