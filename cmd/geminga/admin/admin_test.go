package admin

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"geminga/cmd/geminga/access"
)

// shell runs command lines against one URL, and remembers the verbs that have succeeded.
type shell struct {
	*testing.T
	url, input string
	succeeded  map[string]bool
}

func newShell(t *testing.T, url string) *shell {
	t.Setenv(access.TokenVariable, "")
	t.Setenv(access.AdminURLVariable, url)
	return &shell{T: t, url: url, succeeded: map[string]bool{}}
}

func (s *shell) run(args ...string) (output string, err error) {
	root := NewCommand()
	root.SilenceErrors, root.SilenceUsage = true, true
	var out, discarded strings.Builder
	root.SetIn(strings.NewReader(s.input))
	root.SetOut(&out)
	root.SetErr(&discarded)
	root.SetArgs(Respell(root, args))
	command, err := root.ExecuteContextC(s.Context())
	if err == nil {
		s.succeeded[command.CommandPath()] = true
	}
	return out.String(), err
}

// play runs a script. A line is a command, and then what it must do: "= TEXT" to print just that,
// "~ TEXT" to print that among more, "! TEXT" to fail with it, or nothing to print nothing. JSON is
// compared without its spaces, and other lines are joined by one.
func (s *shell) play(script string) {
	s.Helper()
	for line := range strings.Lines(strings.TrimSpace(script)) {
		command, sign, want := strings.TrimSpace(line), "=", ""
		for _, candidate := range []string{"=", "~", "!"} {
			if before, after, found := strings.Cut(command, " "+candidate+" "); found {
				command, sign, want = before, candidate, after
				break
			}
		}
		output, err := s.run(strings.Fields(command)...)
		if sign == "!" {
			assert.ErrorContains(s, err, want, command)
		} else if !assert.NoError(s, err, command) {
			continue
		} else if sign == "~" {
			assert.Contains(s, flatten(output), want, command)
		} else {
			assert.Equal(s, want, flatten(output), command)
		}
	}
}

func flatten(output string) string {
	var compact bytes.Buffer
	if json.Compact(&compact, []byte(output)) == nil {
		return compact.String()
	}
	return strings.Join(strings.Fields(output), " ")
}

// recorder is a server that notes each request, and answers it as it is told.
func recorder(t *testing.T, answer http.HandlerFunc) (url string, requests chan string) {
	requests = make(chan string, 100)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests <- strings.TrimSpace(fmt.Sprint(r.Method, " ", r.RequestURI, " ", r.Header.Get("Authorization")))
		answer(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL, requests
}

func TestAMistakeSendsNothing(t *testing.T) {
	url, requests := recorder(t, http.NotFound)
	s := newShell(t, url)
	s.play(`
		topics ! needs a subcommand
		topics stast t ! did you mean stats
		topics stats ! expected one TOPIC
		topics stats a b ! expected one TOPIC
		topics stats a/b ! topic name
		tenants list a ! unexpected argument
		tenants delete .. ! not a name
		namespaces delete a ! TENANT/NAMESPACE
		namespaces delete a/ ! TENANT/NAMESPACE
		namespaces delete a/b/retention ! TENANT/NAMESPACE
		namespaces clear-backlog a/b --force --sub= ! not a name
		namespaces clear-backlog a/b ! nothing was cleared
		namespaces set-deduplication a/b ! [enable disable]
		namespaces set-deduplication a/b -e -d ! [enable disable]
		namespaces set-retention a/b -t 1d ! "size" not set
		namespaces set-retention a/b -t 30s -s 1G ! would count as 0
		namespaces set-backlog-quota a/b -p producer_exception ! give --limit
		namespaces set-backlog-quota a/b -p producer_exception -l 1G -t message_age ! give --limit
		namespaces set-backlog-quota a/b -p producer_exception -l 1G -lt 1h ! two quotas
		namespaces set-backlog-quota a/b -l 1G -p wait ! none of producer_request_hold
		topics reset-cursor t -s s ! [time messageId]
		topics reset-cursor t -s s -t 1h -m 1:2 ! [time messageId]
		topics reset-cursor t -s s -t 1h -e ! needs --messageId
		topics reset-cursor t -s s -t -1 ! negative
		topics reset-cursor t -s s -m 12 ! LEDGER:ENTRY
		topics reset-cursor t -s s -m 1:2:x ! LEDGER:ENTRY:INDEX
		topics skip t -n 1 ! "subscription" not set
		topics update-properties t -p key ! KEY=VALUE
		topics update-properties t -p a=1 -p key ! KEY=VALUE
		topics expire-messages t -s s -t -1 ! negative
		transactions slow-transactions -t -1 ! negative
		schemas get t -a -v 1 ! only one
		schemas upload t -f - ! is not of the form
		tenants list --admin-url nowhere ! http://HOST:PORT
		tenants list --request-timeout 0 ! --request-timeout
		tenants list --tls-trust-cert-path ca.pem ! https://`)
	require.Empty(t, requests)
}

func TestNamesStayInTheirPartOfAPath(t *testing.T) {
	url, requests := recorder(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
	s := newShell(t, url)
	for line, want := range map[string]string{
		"topics unsubscribe a?b -s x/../y#z --token a.b.c": "DELETE /admin/v2/persistent/public/default/a%3Fb/subscription/x%252F..%252Fy%2523z Bearer a.b.c",
		"topics remove-properties t -k a&b=c":              "DELETE /admin/v2/persistent/public/default/t/properties?key=a%26b%3Dc",
		"topics stats non-persistent://a/b/c -gpb=false":   "GET /admin/v2/non-persistent/a/b/c/stats?getPreciseBacklog=false",
		"namespaces clear-backlog a/b -s -force -force":    "POST /admin/v2/namespaces/a/b/clearBacklog/-force",
	} {
		_, err := s.run(strings.Fields(line)...)
		require.NoError(t, err, line)
		require.Equal(t, want, <-requests)
	}
}

func TestOddAnswers(t *testing.T) {
	url, _ := recorder(t, func(w http.ResponseWriter, r *http.Request) {
		switch w.Header().Set("Content-Type", "application/json"); r.URL.Path {
		case "/admin/v2/tenants":
			_, _ = w.Write([]byte(`["a\nb","c"]`))
		case "/admin/v2/tenants/moved":
			http.Redirect(w, r, "/admin/v2/tenants", http.StatusMovedPermanently)
		case "/admin/v2/clusters":
			http.Redirect(w, r, "/admin/v2/tenants", http.StatusTemporaryRedirect)
		default:
			http.Error(w, "<html>", http.StatusBadGateway)
		}
	})
	newShell(t, url).play(`
		tenants list = "a\nb" c
		clusters list --json = ["a\nb","c"]
		tenants delete moved ! 301 Moved Permanently
		tenants get proxy ! answered "<html>" (502 Bad Gateway)`)
}

func TestSizesAndDurations(t *testing.T) {
	for _, row := range []struct {
		kind           kind
		accepts, makes string
		refuses        string
	}{
		{aSize(1), "0 -1 100 1k 10M 16g 3T", "0 -1 100 1024 10485760 17179869184 3298534883328", "M 1.5G 10MB -2 -1M 9999999T 99999999999999999999"},
		{aSize(1 << 20), "0 -1 1G 1536K", "0 -1 1024 1", "100 1023K"},
		{aDuration(time.Second), "120 5s 100m 3H 2d 5w 1y", "120 5 6000 10800 172800 3024000 31536000", "1h30m 5ms h 999999999y"},
		{aDuration(time.Minute), "0 -1 120 100 2d", "0 -1 2 1 2880", "59"},
	} {
		var made []string
		for text := range strings.FieldsSeq(row.accepts) {
			value, err := row.kind.parse(text)
			require.NoError(t, err, text)
			made = append(made, string(value))
		}
		require.Equal(t, row.makes, strings.Join(made, " "))
		for _, text := range append(strings.Fields(row.refuses), "") {
			_, err := row.kind.parse(text)
			require.Error(t, err, text)
		}
	}
}

func leaves(command *cobra.Command) (paths []string) {
	for _, child := range command.Commands() {
		paths = append(paths, leaves(child)...)
	}
	if !command.HasSubCommands() && !command.Hidden {
		paths = append(paths, command.CommandPath())
	}
	return paths
}
