package main

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"geminga/cmd/geminga/access"
	"geminga/impl/wire"
)

// Followed, the redirect would be a GET, whose success would leave the state without its threshold.
func TestARedirectedWriteOfAStateTopicIsNoSuccess(t *testing.T) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			http.Redirect(w, r, r.URL.Path, http.StatusFound)
		}
	}))
	defer proxy.Close()
	topic, err := wire.ParseTopic("state")
	require.NoError(t, err)
	admin := stateAdmin{url: proxy.URL, http: access.NewHTTPClient(nil, time.Minute)}
	require.ErrorContains(t, admin.provide(t.Context(), topic, 0), "answered 302")
}
