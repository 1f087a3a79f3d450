package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"geminga/impl/host"
	"geminga/impl/inspect"
)

func runInspect(args ...string) (code int, stdout, stderr string) {
	var out, errs strings.Builder
	code = run(append([]string{"inspect"}, args...), strings.NewReader(""), &out, &errs)
	return code, out.String(), errs.String()
}

func releasedData(t *testing.T) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("../../impl/format/testdata/release-1/data")))
	return dir
}

func TestInspectPrintsTablesOrJSON(t *testing.T) {
	dir := releasedData(t)
	code, stdout, stderr := runInspect(dir)
	require.Zero(t, code, stderr)
	require.Regexp(t, `\nbilling +6 +3 +persistent://shop/eu/orders\n`, stdout)
	require.Contains(t, stdout, "\nok: ")

	code, stdout, stderr = runInspect("--json", dir)
	require.Zero(t, code, stderr)
	var report inspect.Report
	require.NoError(t, json.Unmarshal([]byte(stdout), &report))
	require.True(t, report.OK)
	require.NotContains(t, stdout, "null")
	require.NotContains(t, stdout, "peerSecret")
}

func TestInspectFailsOnDamageAndNamesThePlace(t *testing.T) {
	dir := releasedData(t)
	path := filepath.Join(dir, host.MetadataFileName)
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, bytes.ReplaceAll(content, []byte("payments"), []byte("pavement")), 0o600))
	code, stdout, stderr := runInspect("--json", dir)
	require.Equal(t, exitFailure, code)
	var report inspect.Report
	require.NoError(t, json.Unmarshal([]byte(stdout), &report))
	offset := report.Problems[0].Offset
	require.True(t, bytes.HasPrefix(content[offset:], []byte("properties/shop/eu")))
	require.Contains(t, stderr, fmt.Sprintf(`%s, offset %d: the key "properties/shop/eu" fails its checksum`, path, offset))
}

func TestInspectSaysWhyADirectoryIsNotForIt(t *testing.T) {
	foreign, inUse := t.TempDir(), releasedData(t)
	require.NoError(t, os.WriteFile(filepath.Join(foreign, "manifest"), []byte("of a ship"), 0o600))
	lock, err := host.LockDirectory(inUse)
	require.NoError(t, err)
	defer func() { require.NoError(t, lock.Release()) }()
	for dir, says := range map[string]string{
		t.TempDir():                              "it holds no data",
		foreign:                                  "it is not a Geminga data directory",
		filepath.Join(foreign, "none"):           "no such file or directory",
		filepath.Join(foreign, "manifest"):       "not a directory",
		filepath.Join(releasedData(t), "bookie"): "name its parent",
		inUse:                                    "is in use by another server",
	} {
		code, stdout, stderr := runInspect(dir)
		require.Equal(t, exitFailure, code, says)
		require.Empty(t, stdout)
		require.Contains(t, stderr, says)
		require.Contains(t, stderr, dir)
	}
	code, _, _ := runInspect()
	require.Equal(t, exitUsage, code)
}

func TestAStoredNameCannotBreakATable(t *testing.T) {
	var out strings.Builder
	topic := inspect.Topic{Name: "größe 100%", Subscriptions: []inspect.Subscription{{Name: "a\tb\n\x1b[2J\xff"}}}
	require.NoError(t, printInspection(&out, &inspect.Report{Topics: []inspect.Topic{topic}}))
	require.Contains(t, out.String(), `"a\tb\n\x1b[2J\xff"  0        0      größe 100%`)
}
