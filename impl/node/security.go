package node

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"geminga/impl/auth"
	"geminga/impl/broker"
)

const (
	providerPrefix       = "org.apache.pulsar.broker.authentication.AuthenticationProvider"
	defaultAuthorization = "org.apache.pulsar.broker.authorization.PulsarAuthorizationProvider"
)

// secretSources are the settings that may name a file.
type secretSources struct{ secretKey, publicKey, passwords auth.Source }

func defaultSecurity() broker.Security {
	return broker.Security{Config: auth.Config{Tokens: auth.TokenConfig{PublicAlgorithm: "RS256"}}, RefreshPatience: time.Minute}
}

func (s *Settings) securityTable() []setting {
	c, tokens := &s.broker.Security, &s.broker.Security.Tokens
	return []setting{
		{"authenticationEnabled", flag(&c.Authenticate), "Whether a broker's callers must show who they are."},
		{"authenticationProviders", providers{&c.Methods}, "The ways to, with commas between: token, tls, basic, or Pulsar's class names for them."},
		{"anonymousUserRole", optionalRole{&c.Anonymous}, "The role of a caller with no credentials. Empty: such a caller is refused."},
		{"authenticationRefreshCheckSeconds", duration{&c.RefreshPatience, time.Second}, "How long a connection has to replace a token that has expired."},
		{"authenticateMetricsEndpoint", flag(&s.GuardMetrics), "Whether /metrics needs authentication, on a broker or a bookie."},
		{"tokenSecretKey", secret{&s.secrets.secretKey}, "The key of HS256, HS384 and HS512 tokens: file:///PATH or data:;base64,KEY."},
		{"tokenPublicKey", secret{&s.secrets.publicKey}, "In its place, an X.509 public key in DER or PEM, named in the same way."},
		{"tokenPublicAlg", oneOf(&tokens.PublicAlgorithm, auth.PublicAlgorithms()...), "The one algorithm of that key: RS, PS or ES, and 256, 384 or 512."},
		{"tokenAuthClaim", text{&tokens.RoleClaim}, "The claim that holds the role, if not sub. Of a list, the first counts."},
		{"tokenAudience", text{&tokens.Audience}, "The audience that a token must have. Empty: any."},
		{"tokenAudienceClaim", text{&tokens.AudienceClaim}, "The claim that holds the audience, if not aud."},
		{"tokenAllowedClockSkewSeconds", duration{&tokens.ClockSkew, time.Second}.orOff(0), "How long before its start and after its expiry a token is still good."},
		{"basicAuthConf", secret{&s.secrets.passwords}, "An htpasswd file with bcrypt or apr1 hashes, named like tokenSecretKey."},
		{"authorizationEnabled", flag(&c.Authorize), "Whether a role may do only what it has been granted."},
		{"authorizationProvider", choice[bool]{new(bool), []option[bool]{{defaultAuthorization, false}}}, "No other is accepted."},
		{"superUserRoles", roles{&c.SuperUsers}, "The roles that may do everything, with commas between."},
		{"authorizationAllowWildcardsMatching", flag(&c.Wildcards), "Whether a grant's role may begin or end with a star."},
		{"onlySuperUsersSetRatesAndLimits", flag(&c.CapsReserved), "Whether a tenant's admins are kept from changing its [rates and limits](security.md#rates-and-limits)."},
	}
}

// Authenticates is the setting authenticationEnabled.
func (s *Settings) Authenticates() bool { return s.broker.Security.Authenticate }

// ReadSecrets replaces the names of the files that a broker will need by their contents, and checks those.
func (s *Settings) ReadSecrets(readFile func(path string) ([]byte, error)) error {
	security, err := s.security(readFile)
	if err == nil {
		_, err = auth.NewGuard(security.Config)
	}
	if err != nil {
		return err
	}
	inline := func(content auth.Secret) auth.Source { return auth.Inline([]byte(content)) }
	s.secrets = secretSources{inline(security.Tokens.SecretKey), inline(security.Tokens.PublicKey), inline(security.Passwords)}
	return nil
}

// Guard reads the files that the settings name, and returns what judges callers by them.
func (s *Settings) Guard(readFile func(path string) ([]byte, error)) (*auth.Guard, error) {
	security, err := s.security(readFile)
	if err != nil {
		return nil, err
	}
	return auth.NewGuard(security.Config)
}

// security reads only what the chosen methods use.
func (s *Settings) security(readFile func(path string) ([]byte, error)) (config broker.Security, err error) {
	config = s.broker.Security
	for _, wanted := range []struct {
		key    string
		method auth.Method
		from   auth.Source
		into   *auth.Secret
	}{
		{"tokenSecretKey", auth.ByToken, s.secrets.secretKey, &config.Tokens.SecretKey},
		{"tokenPublicKey", auth.ByToken, s.secrets.publicKey, &config.Tokens.PublicKey},
		{"basicAuthConf", auth.ByPassword, s.secrets.passwords, &config.Passwords},
	} {
		if !config.Accepts(wanted.method) {
			continue
		}
		if *wanted.into, err = wanted.from.Read(readFile); err != nil {
			return config, fmt.Errorf("%s: %w", wanted.key, err)
		}
	}
	return config, nil
}

// secret never fails to be set, because that error would quote it.
type secret struct{ field *auth.Source }

func (v secret) set(given string) error {
	*v.field = auth.Source(given)
	return nil
}

func (v secret) String() string { return v.field.String() }

func splitList(given string) (items []string) {
	for item := range strings.SplitSeq(given, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func joinList[Item ~string](items []Item) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = string(item)
	}
	return strings.Join(texts, ",")
}

type providers struct{ field *[]auth.Method }

func (v providers) set(given string) error {
	var methods []auth.Method
	for _, name := range splitList(given) {
		method := auth.Method(strings.ToLower(strings.TrimPrefix(name, providerPrefix)))
		if !slices.Contains([]auth.Method{auth.ByToken, auth.ByCertificate, auth.ByPassword}, method) {
			return errors.New("the providers here are token, tls and basic")
		}
		methods = append(methods, method)
	}
	*v.field = methods
	return nil
}

func (v providers) String() string { return joinList(*v.field) }

type roles struct{ field *[]auth.Role }

func (v roles) set(given string) error {
	var all []auth.Role
	for _, name := range splitList(given) {
		if err := auth.Role(name).Validate(); err != nil {
			return err
		}
		all = append(all, auth.Role(name))
	}
	*v.field = all
	return nil
}

func (v roles) String() string { return joinList(*v.field) }

type optionalRole struct{ field *auth.Role }

func (v optionalRole) set(given string) error {
	if err := auth.Role(given).Validate(); err != nil && given != "" {
		return err
	}
	*v.field = auth.Role(given)
	return nil
}

func (v optionalRole) String() string { return string(*v.field) }
