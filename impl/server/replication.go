package server

import (
	"fmt"
	"os"
	"strings"

	"geminga/impl/auth"
	"geminga/impl/client"
	"geminga/impl/host/certs"
)

// remoteSettings say who a broker is to other clusters.
type remoteSettings struct {
	plugin     string
	parameters auth.Secret
}

func (r *remoteSettings) table() []processSetting {
	return []processSetting{
		pathSetting("brokerClientAuthenticationPlugin", &r.plugin, "How replicators show who they are to other clusters: AuthenticationToken or AuthenticationTls, or Pulsar's class names for them."),
		described("brokerClientAuthenticationParameters", r.parameters.String(), "Their token: token:TOKEN, or file:///PATH, which is read for each connection.", func(value string) error {
			r.parameters = auth.Secret(value)
			return nil
		}),
	}
}

// credentials fail only when they are used: a broker that replicates nothing starts with any plugin.
func (r *remoteSettings) credentials() client.Credentials {
	parameters := string(r.parameters)
	switch class := r.plugin[strings.LastIndexByte(r.plugin, '.')+1:]; {
	case class == "AuthenticationTls":
		return client.Certificate()
	case class != "" && class != "AuthenticationToken" && class != "AuthenticationDisabled":
		return client.TokenFrom(func() (string, error) {
			return "", fmt.Errorf("brokerClientAuthenticationPlugin %q is not AuthenticationToken or AuthenticationTls", r.plugin)
		})
	case parameters == "" || class == "AuthenticationDisabled":
		return client.Credentials{}
	}
	if path, isFile := strings.CutPrefix(parameters, "file:"); isFile {
		return client.TokenFrom(func() (string, error) {
			content, err := os.ReadFile(strings.TrimPrefix(path, "//"))
			return strings.TrimSpace(string(content)), err
		})
	}
	return client.Token(client.TokenIn(parameters))
}

// openRemoteTLS is for dialling other clusters, whose certificates must always be for their hosts unless that is turned off.
func (s *Server) openRemoteTLS(config Config) (err error) {
	t := config.tls
	files := t.forDialling(t.toBrokers, t.serving.RequireClientCertificate)
	files.AnyServerName = !t.verifiesNames
	if t.toBrokers.TrustFile == "" && s.tls.serving == nil { // A file that names unused paths need not have them.
		files.TrustFile = ""
	}
	if s.tls.toClusters, err = certs.Open(files, config.Log); err != nil {
		return fmt.Errorf("brokerClientCertificateFilePath, brokerClientKeyFilePath or brokerClientTrustCertsFilePath: %w", err)
	}
	return nil
}
