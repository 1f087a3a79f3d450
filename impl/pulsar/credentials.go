package pulsar

import "geminga/impl/client"

// Credentials prove a client's role. The zero value is none.
type Credentials struct{ inner client.Credentials }

// Token is a JSON web token that never changes.
func Token(token string) Credentials { return Credentials{client.Token(token)} }

// TokenFrom asks the supplier for each new connection, and whenever a broker says that a token has
// expired. The whole client waits for it, so it should return a token that it already has, and must
// not call the client. After an error it is asked again.
func TokenFrom(supply func() (string, error)) Credentials {
	return Credentials{client.TokenFrom(supply)}
}

// BasicAuth is a user's name and password.
func BasicAuth(user, password string) Credentials { return Credentials{client.Basic(user, password)} }

// ClientCertificate is the certificate that TLSOptions name. The role is its common name.
func ClientCertificate() Credentials { return Credentials{client.Certificate()} }
