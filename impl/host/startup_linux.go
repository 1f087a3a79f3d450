package host

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// ReleaseStartupPages unmaps the program's own code and constants, which come back from the page cache as they
// are used. Starting touches much that a server never needs again, such as the tables of a SQL parser.
func ReleaseStartupPages() {
	program, _ := os.Executable()
	smaps, _ := os.ReadFile("/proc/self/smaps")
	for _, m := range cleanMappings(string(smaps), program) {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, uintptr(m.start), uintptr(m.end-m.start), unix.MADV_DONTNEED) // Only advice.
	}
}

// cleanMappings finds a file's read-only mappings in the text of /proc/PID/smaps. It leaves out any with
// pages that the loader or a debugger has changed, in memory or in swap, since those could not be read back.
func cleanMappings(smaps, path string) (clean []span) {
	var candidate span
	for line := range strings.Lines(smaps) {
		var m span
		var access string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &m.start, &m.end, &access); err == nil {
			if candidate = (span{}); (access == "r--p" || access == "r-xp") && strings.HasSuffix(line, " "+path+"\n") {
				candidate = m
			}
			continue
		}
		switch name, size, _ := strings.Cut(line, ":"); {
		case (name == "Anonymous" || name == "Swap") && strings.TrimSpace(size) != "0 kB":
			candidate = span{}
		case name == "Swap" && candidate != (span{}): // The later of the two.
			clean = append(clean, candidate)
		}
	}
	return clean
}
