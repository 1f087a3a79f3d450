package server

import (
	"os"
	"slices"
)

// secureBroker reads the files that a broker's security settings name, before anything listens.
func (c *Config) secureBroker() error {
	if !c.settings.Authenticates() && c.admitsStrangers() {
		c.log().Warn("anyone who can reach this broker can read, write and delete everything: set authenticationEnabled and authorizationEnabled",
			"listen", c.Listen, "http_listen", c.HTTPListen)
	}
	return c.settings.ReadSecrets(os.ReadFile)
}

// admitsStrangers reports whether a listener takes connections from other machines with no client certificate.
func (c *Config) admitsStrangers() bool {
	l := c.listeners()
	open := []string{l.service, l.http}
	if !c.tls.serving.RequireClientCertificate {
		open = append(open, l.secureService, l.https)
	}
	return slices.ContainsFunc(open, func(address string) bool { return address != "" && !isLoopback(address) })
}
