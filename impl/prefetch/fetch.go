//go:build amd64 || arm64

package prefetch

// fetch is in assembly because Go offers programs no prefetch instruction. That never faults, whatever the address.
//
//go:noescape
func fetch(spans *span, count int)
