package host

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyUnchangedPagesOfTheProgramAreReleased(t *testing.T) {
	const smaps = `1000-2000 r-xp 00000000 fe:00 12    /bin/a b
Anonymous:             0 kB
Swap:                  0 kB
2000-3000 r--p 00001000 fe:00 12    /bin/a b
Anonymous:             4 kB
Swap:                  0 kB
3000-4000 rw-p 00002000 fe:00 12    /bin/a b
Anonymous:             0 kB
Swap:                  0 kB
4000-5000 r--p 00000000 fe:00 13    /lib/bin/a b
Anonymous:             0 kB
Swap:                  0 kB
5000-6000 r--p 00003000 fe:00 12    /bin/a b
Anonymous:             0 kB
Swap:                  4 kB
`
	require.Equal(t, []span{{0x1000, 0x2000}}, cleanMappings(smaps, "/bin/a b"))
	require.Empty(t, cleanMappings(smaps, ""))
}
