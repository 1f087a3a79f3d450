package admin

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"geminga/cmd/geminga/access"
	"geminga/cmd/geminga/text"
)

const (
	answerBytesMax    = 256 << 20
	timeoutSecondsMax = 24 * 3600
)

// client calls a broker's HTTP routes.
type client struct {
	url            string
	timeoutSeconds int
	json           bool
	access         access.Flags

	// These are set by open.
	identity access.Identity
	http     *http.Client
}

type request struct {
	method, path string
	query        url.Values
	body         []byte
	contentType  string // JSON if empty.
}

type answer struct {
	status int
	header http.Header
	body   []byte
}

// refusal is an answer that is not a success.
type refusal struct {
	status int
	reason string
}

func (r *refusal) Error() string {
	said := fmt.Sprintf("%s (%d %s)", text.Printable(r.reason), r.status, http.StatusText(r.status))
	if r.status == http.StatusUnauthorized {
		said += "; credentials go in --token-file, --auth-params or $" + access.TokenVariable
	}
	return said
}

func isNotFound(err error) bool {
	refused, ok := errors.AsType[*refusal](err)
	return ok && refused.status == http.StatusNotFound
}

func (c *client) check() error {
	if parsed, err := url.Parse(c.url); err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return fmt.Errorf("--admin-url: %q is not of the form http://HOST:PORT or https://HOST:PORT", c.url)
	}
	if c.timeoutSeconds < 1 || c.timeoutSeconds > timeoutSecondsMax {
		return fmt.Errorf("--request-timeout must be from 1 to %d seconds", timeoutSecondsMax)
	}
	return c.access.Check(c.secure())
}

func (c *client) open() (err error) {
	if c.identity, err = c.access.Open(c.secure()); err != nil {
		return err
	}
	c.http = access.NewHTTPClient(c.identity.TLS, time.Duration(c.timeoutSeconds)*time.Second)
	return nil
}

func (c *client) prepare(ctx context.Context, r request) (*http.Request, error) {
	if !strings.HasPrefix(r.path, "/") {
		r.path = "/admin/v2/" + r.path
	}
	if len(r.query) > 0 {
		r.path += "?" + r.query.Encode()
	}
	prepared, err := http.NewRequestWithContext(ctx, r.method, strings.TrimSuffix(c.url, "/")+r.path, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	if r.contentType == "" {
		r.contentType = "application/json"
	}
	prepared.Header.Set("Content-Type", r.contentType)
	header, err := c.identity.Credentials.Authorization()
	if header != "" {
		prepared.Header.Set("Authorization", header)
	}
	return prepared, err
}

func (c *client) send(ctx context.Context, r request) (answer, error) {
	prepared, err := c.prepare(ctx, r)
	if err != nil {
		return answer{}, err
	}
	response, err := c.http.Do(prepared)
	if err != nil {
		return answer{}, c.explain(r, err)
	}
	defer func() { _ = response.Body.Close() }() // All that is wanted has been read.
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, answerBytesMax))
	if err != nil {
		return answer{}, c.explain(r, err)
	}
	if response.StatusCode/100 == 2 {
		return answer{response.StatusCode, response.Header, body}, nil
	}
	var said struct{ Reason string }
	if json.Unmarshal(body, &said) != nil || said.Reason == "" {
		said.Reason = fmt.Sprintf("%s answered %.200q", c.url, bytes.TrimSpace(body))
	}
	return answer{}, &refusal{response.StatusCode, said.Reason}
}

// explain says what to make of a request that got no answer.
func (c *client) explain(r request, err error) error {
	failure, wrapped := errors.AsType[*url.Error](err)
	if wrapped {
		err = failure.Err
	}
	switch {
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return fmt.Errorf("%s is not trusted: %w; see --tls-trust-cert-path", c.url, err)
	case wrapped && failure.Timeout() && r.method != http.MethodGet:
		return fmt.Errorf("no answer from %s in %d s: the change may or may not take effect", c.url, c.timeoutSeconds)
	}
	return fmt.Errorf("no answer from %s: %w", c.url, err)
}

func ask[Reply any](ctx context.Context, c *client, r request) (reply Reply, err error) {
	answer, err := c.send(ctx, r)
	if err != nil {
		return reply, err
	}
	if err := json.Unmarshal(answer.body, &reply); err != nil {
		return reply, fmt.Errorf("the answer of %s: %w", c.url, err)
	}
	return reply, nil
}

func get[Reply any](ctx context.Context, c *client, path string) (Reply, error) {
	return ask[Reply](ctx, c, request{method: http.MethodGet, path: path})
}

// lists joins the names that several routes give.
func (c *client) lists(ctx context.Context, paths ...string) ([]string, error) {
	all := []string{}
	for _, path := range paths {
		names, err := get[[]string](ctx, c, path)
		if err != nil {
			return nil, err
		}
		all = append(all, names...)
	}
	return all, nil
}

func (c *client) secure() bool { return strings.HasPrefix(strings.ToLower(c.url), "https:") }
