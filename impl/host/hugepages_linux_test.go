package host

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyTheResidentPartOfTheHeapsOwnMappingIsGathered(t *testing.T) {
	const maps = "00400000-00e00000 r-xp 00000000 fe:00 12 /bin/a b\nc000000000-c004000000 rw-p 00000000 00:00 0\nc004000000-c008000000 ---p 00000000 00:00 0\n"
	start, end := mappingOf(maps, 0xc003ffffff)
	require.Equal(t, [2]uintptr{0xc000000000, 0xc004000000}, [2]uintptr{start, end})
	start, end = mappingOf(maps, 0xc008000000)
	require.Equal(t, start, end)

	resident := bytes.Repeat([]byte{1}, 512)
	clear(resident[:32])
	require.True(t, nearlyAll(resident))
	resident[511] = 2 // Only the lowest bit says that a page is resident.
	require.False(t, nearlyAll(resident))
}
