package admin

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"geminga/impl/server/servertest"
)

func TestEachSubscriptionIsReachedByItsOwnNameAndPrintedHarmlessly(t *testing.T) {
	const topic = "a%41 +é"
	names := []string{"aA", "a%41", "a+b c", "a b c", "a+b", "a/../b", "100%", "a\nb", "a\x1b[2J", "a\u009b2J", "a\u202eb"}
	s := newShell(t, servertest.Start(t).HTTPURL())
	must(s.run("topics", "create", topic))
	for _, name := range names {
		must(s.run("topics", "create-subscription", topic, "-s", name))
		must(s.run("namespaces", "grant-subscription-permission", "public/default", "-s", name, "--roles", "r"))
	}
	listed, stats := must(s.run("topics", "subscriptions", topic)), must(s.run("topics", "stats", topic))
	require.Equal(t, len(names), strings.Count(listed, "\n"))
	require.False(t, strings.ContainsAny(listed+stats, "\x1b\u009b\u202e"))
	var shown struct{ Subscriptions map[string]json.RawMessage }
	require.NoError(t, json.Unmarshal([]byte(stats), &shown))
	require.ElementsMatch(t, names, slices.Collect(maps.Keys(shown.Subscriptions)))
	var granted map[string][]string
	require.NoError(t, json.Unmarshal([]byte(must(s.run("namespaces", "subscription-permission", "public/default"))), &granted))
	require.ElementsMatch(t, names, slices.Collect(maps.Keys(granted)))

	for _, name := range names {
		must(s.run("topics", "unsubscribe", topic, "-s", name))
	}
	require.Empty(t, must(s.run("topics", "subscriptions", topic)))
}

func TestWhatABookieSaysOfItselfIsPrintedHarmlessly(t *testing.T) {
	url, _ := recorder(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(`{"bookies":[{"bookieId":"a\nb","address":"c\td","rack":"\u001b[2J","state":"active"}]}`))
	})
	newShell(t, url).play(`bookies list ~ "a\nb" "c\td" "\x1b[2J" active`)
}
