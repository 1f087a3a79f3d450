package surface

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAListTakesAdditionsAndNeverARemoval(t *testing.T) {
	path := filepath.Join(t.TempDir(), "list.txt")
	require.Error(t, compare(path, nil, false))
	require.NoError(t, compare(path, []string{"b", "a"}, true))
	require.NoError(t, compare(path, []string{"a", "b", "a"}, false))

	grown := []string{"a", "b", "c"}
	require.ErrorContains(t, compare(path, grown, false), "make surface\nc")
	require.NoError(t, compare(path, grown, true))
	for _, renew := range []bool{true, false} {
		require.ErrorContains(t, compare(path, []string{"a", "changed", "c"}, renew), "gone or changed")
	}
	require.NoError(t, compare(path, grown, false))
}
