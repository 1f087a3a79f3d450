package access

import (
	"net/http"
	"time"

	"geminga/impl/host/certs"
)

// Where a command finds the admin API, if no flag says.
const (
	AdminURLVariable = "GEMINGA_ADMIN_URL"
	DefaultAdminURL  = "http://127.0.0.1:8080"
)

const redirectsMax = 5

// NewHTTPClient returns a client for the admin API. The source is nil unless its URL is secure.
func NewHTTPClient(source *certs.Source, timeout time.Duration) *http.Client {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment}
	if source != nil {
		transport.TLSClientConfig = source.Client("") // The transport names each host.
	}
	return &http.Client{Timeout: timeout, Transport: transport, CheckRedirect: checkRedirect}
}

// checkRedirect follows the 307 with which Pulsar sends a call on to a topic's broker. Others would turn a write into a read.
func checkRedirect(next *http.Request, before []*http.Request) error {
	if next.Response.StatusCode != http.StatusTemporaryRedirect || next.URL.Scheme != before[0].URL.Scheme || len(before) > redirectsMax {
		return http.ErrUseLastResponse
	}
	return nil
}
