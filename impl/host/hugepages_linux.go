package host

import (
	"fmt"
	"os"
	"runtime/metrics"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	hugePageBytes = 2 << 20
	// scannedBytesMin is the size of linked objects from which finding their pages costs more than gathering does.
	scannedBytesMin = 48 << 20
	// absentShareMax of a huge page may be memory that was not resident, so gathering adds next to none.
	absentShareMax = 16
)

// GatherHeap asks the kernel to move a heap with many objects onto huge pages, on which walking thousands of
// topics misses the TLB far less. It acts only where the system leaves that choice to programs, and
// needs Linux 6.1. It is only advice, so it reports no failure.
func GatherHeap() {
	scanned := []metrics.Sample{{Name: "/gc/scan/heap:bytes"}}
	if metrics.Read(scanned); scanned[0].Value.Uint64() < scannedBytesMin {
		return
	}
	if !hugePagesAre("madvise") {
		return
	}
	maps, _ := os.ReadFile("/proc/self/maps")
	start, end := mappingOf(string(maps), uintptr(unsafe.Pointer(unsafe.SliceData(maps))))
	resident := make([]byte, hugePageBytes/os.Getpagesize())
	for page := (start + hugePageBytes - 1) &^ (hugePageBytes - 1); page+hugePageBytes <= end; page += hugePageBytes {
		_, _, failure := unix.Syscall(unix.SYS_MINCORE, page, hugePageBytes, uintptr(unsafe.Pointer(&resident[0])))
		if failure == 0 && nearlyAll(resident) {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, page, hugePageBytes, unix.MADV_COLLAPSE)
		}
	}
}

// mapHugePages returns memory that lasts as long as the process, or nil where the system has no huge pages to give.
func mapHugePages(bytes int) []byte {
	if !hugePagesAre("madvise") && !hugePagesAre("always") {
		return nil
	}
	mapped, err := unix.Mmap(-1, 0, bytes+hugePageBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return nil
	}
	aligned := mapped[-uintptr(unsafe.Pointer(&mapped[0]))%hugePageBytes:][:bytes]
	_ = unix.Madvise(aligned, unix.MADV_HUGEPAGE) // Only advice.
	return aligned
}

func hugePagesAre(mode string) bool {
	modes, _ := os.ReadFile("/sys/kernel/mm/transparent_hugepage/enabled")
	return strings.Contains(string(modes), "["+mode+"]")
}

// mappingOf finds an address in the text of /proc/PID/maps.
func mappingOf(maps string, address uintptr) (start, end uintptr) {
	for line := range strings.Lines(maps) {
		if _, err := fmt.Sscanf(line, "%x-%x", &start, &end); err == nil && start <= address && address < end {
			return start, end
		}
	}
	return 0, 0
}

func nearlyAll(resident []byte) bool {
	absent := 0
	for _, page := range resident {
		absent += int(^page & 1)
	}
	return absent <= len(resident)/absentShareMax
}
