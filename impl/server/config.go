package server

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"geminga/impl/host"
	"geminga/impl/host/etcd"
	"geminga/impl/node"
)

//go:generate go test . -run TestTheSettingsPageIsFresh -update

const defaultCacheBytes = 64 << 20

// Config is all that a server is told. Take one from StandaloneConfig, BrokerConfig or BookieConfig,
// and change its fields or Set its settings.
type Config struct {
	// DataDir holds the data of a standalone or a bookie, and is created if it is missing.
	DataDir string
	// Listen is HOST:PORT for Pulsar's protocol, and HTTPListen for HTTP. Port 0 takes any free one.
	Listen, HTTPListen string
	// Metadata is where a cluster's etcd is: etcd://HOST:PORT[,HOST:PORT][/PREFIX].
	Metadata string
	// Log may be nil.
	Log *slog.Logger
	// Version, if set, is told to clients.
	Version string
	// Profiling serves /debug/pprof/.
	Profiling bool
	// OnPanic, if set, is called on a node's goroutine before its panic ends the process.
	OnPanic func(cause string, stack []byte)

	role         role
	settings     node.Settings
	ledgerDirs   []string // Where a bookie moves sealed data, off the disk of DataDir.
	cacheBytes   int64    // For catch-up reads.
	topicMetrics bool     // Gives /metrics a series for each loaded topic and subscription.
	etcd         etcd.Config
	portKeys     portKeys
	tls          tlsSettings

	httpConnectionsMax int
}

type role int

const (
	noRole role = iota
	standaloneRole
	brokerRole
	bookieRole
)

// portKeys name the settings of a role's two ports, so that a broker and a bookie can share a file.
type portKeys struct{ protocol, http string }

// Setting is one key with its value, and a sentence or two for people.
type Setting struct{ Key, Value, Meaning string }

// ErrUnknownSetting means that a key has no meaning here, and that it is safe to go on without it.
var ErrUnknownSetting = node.ErrUnknownSetting

var errNoRole = errors.New("a Config must come from StandaloneConfig, BrokerConfig or BookieConfig")

// StandaloneConfig returns the defaults of a standalone: a broker and a bookie that need nothing beside them.
func StandaloneConfig() Config {
	return Config{
		DataDir:      "./data",
		Listen:       "127.0.0.1:6650",
		HTTPListen:   "127.0.0.1:8080",
		role:         standaloneRole,
		settings:     node.StandaloneSettings(),
		cacheBytes:   defaultCacheBytes,
		topicMetrics: true,
		etcd:         etcd.DefaultConfig(),
		portKeys:     portKeys{protocol: "brokerServicePort", http: "webServicePort"},
		tls:          defaultTLSSettings(),

		httpConnectionsMax: defaultHTTPConnectionsMax,
	}
}

// BrokerConfig returns the defaults of a cluster's broker, which lack only Metadata.
func BrokerConfig() Config {
	config := StandaloneConfig()
	config.role, config.DataDir, config.settings = brokerRole, "", node.ClusterSettings()
	return config
}

// BookieConfig returns the defaults of a cluster's bookie, which lack Metadata and DataDir.
func BookieConfig() Config {
	config := BrokerConfig()
	config.role, config.Listen, config.HTTPListen = bookieRole, "127.0.0.1:3181", "127.0.0.1:8000"
	config.portKeys = portKeys{protocol: "bookiePort", http: "httpServerPort"}
	return config
}

func (c *Config) isBookie() bool { return c.role == bookieRole }

func (c *Config) log() *slog.Logger {
	if c.Log == nil {
		return slog.New(slog.DiscardHandler)
	}
	return c.Log
}

// Set changes one setting, as --set does: docs/settings.md has the keys. One that has no meaning
// gives ErrUnknownSetting, or another error if it would be unsafe to ignore.
func (c *Config) Set(key, value string) error {
	if c.role == noRole {
		return errNoRole
	}
	var err error
	switch key { // These belong to the process, and all others to its nodes.
	case "bindAddress":
		if err = setHost(&c.Listen, value); err == nil {
			err = setHost(&c.HTTPListen, value)
		}
	case c.portKeys.protocol:
		err = setPlainPort(&c.Listen, &c.tls.noPlainService, value)
	case c.portKeys.http:
		err = setPlainPort(&c.HTTPListen, &c.tls.noPlainWeb, value)
	case "ledgerDirectories":
		c.ledgerDirs = nil
		for path := range strings.SplitSeq(value, ",") {
			if path = strings.TrimSpace(path); path != "" {
				c.ledgerDirs = append(c.ledgerDirs, path)
			}
		}
	case "dbStorage_readAheadCacheMaxSizeMb":
		err = setMebibytes(&c.cacheBytes, value)
	case "exposeTopicLevelMetricsInPrometheus":
		err = setSwitch(&c.topicMetrics, value)
	case "maxHttpServerConnections":
		err = setLimit(&c.httpConnectionsMax, value)
	case "etcdTlsEnabled":
		err = setSwitch(&c.etcd.TLS, value)
	case "etcdTlsTrustCertsFilePath":
		c.etcd.TrustFile = value
	case "etcdTlsCertificateFilePath":
		c.etcd.CertificateFile = value
	case "etcdTlsKeyFilePath":
		c.etcd.KeyFile = value
	case "etcdUsername":
		c.etcd.Username = value
	case "etcdPasswordFile":
		c.etcd.PasswordFile = value
	case "etcdConnectTimeoutSeconds":
		err = setSeconds(&c.etcd.ConnectTimeout, value, 1)
	case "etcdRequestTimeoutSeconds":
		err = setSeconds(&c.etcd.RequestTimeout, value, 1)
	case "etcdCompactionIntervalSeconds":
		err = setSeconds(&c.etcd.CompactionInterval, value, 0)
	default:
		table := c.tlsTable()
		i := slices.IndexFunc(table, func(s processSetting) bool { return s.Key == key })
		if i >= 0 {
			err = table[i].set(value)
			break
		}
		if err = c.settings.Set(key, value); errors.Is(err, node.ErrUnknownSetting) {
			return c.explainUnknown(key, value, err)
		}
		return err
	}
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

// Describe returns every setting with its present value.
func (c *Config) Describe() []Setting {
	host, port, _ := net.SplitHostPort(c.Listen) // A bad address shows as empty, and is refused at the start.
	_, httpPort, _ := net.SplitHostPort(c.HTTPListen)
	all := []Setting{
		{Key: "bindAddress", Value: host, Meaning: "The host that all listeners bind."},
		{Key: c.portKeys.protocol, Value: port, Meaning: "The port of Pulsar's binary protocol. A cluster's bookie has bookiePort (3181) instead."},
		{Key: c.portKeys.http, Value: httpPort, Meaning: "The port of HTTP. A cluster's bookie has httpServerPort (8000) instead."},
		{Key: "ledgerDirectories", Value: strings.Join(c.ledgerDirs, ","), Meaning: "Directories on other disks, with commas between, to which a bookie moves sealed data."},
		{Key: "dbStorage_readAheadCacheMaxSizeMb", Value: strconv.FormatInt(c.cacheBytes>>20, 10), Meaning: "A bookie's memory for catch-up reads."},
		{Key: "exposeTopicLevelMetricsInPrometheus", Value: strconv.FormatBool(c.topicMetrics), Meaning: "Whether /metrics has series for each loaded topic and subscription."},
		{Key: "maxHttpServerConnections", Value: strconv.Itoa(c.httpConnectionsMax), Meaning: "Connections of each HTTP listener, past which the longest idle is closed. 0 or -1: no limit."},
		{Key: "etcdTlsEnabled", Value: strconv.FormatBool(c.etcd.TLS), Meaning: "Whether to reach etcd over TLS. Any of the next three implies it."},
		{Key: "etcdTlsTrustCertsFilePath", Value: c.etcd.TrustFile, Meaning: "A PEM file of the authorities to trust, in place of the system's."},
		{Key: "etcdTlsCertificateFilePath", Value: c.etcd.CertificateFile, Meaning: "The client certificate, which is read again for each connection."},
		{Key: "etcdTlsKeyFilePath", Value: c.etcd.KeyFile, Meaning: "That certificate's key."},
		{Key: "etcdUsername", Value: c.etcd.Username, Meaning: "An etcd user who may read and write the prefix."},
		{Key: "etcdPasswordFile", Value: c.etcd.PasswordFile, Meaning: "A file that holds that user's password."},
		{Key: "etcdConnectTimeoutSeconds", Value: fmt.Sprint(c.etcd.ConnectTimeout.Seconds()), Meaning: "Whole seconds to wait for etcd's first answer."},
		{Key: "etcdRequestTimeoutSeconds", Value: fmt.Sprint(c.etcd.RequestTimeout.Seconds()), Meaning: "Whole seconds to wait for any later one."},
		{Key: "etcdCompactionIntervalSeconds", Value: fmt.Sprint(c.etcd.CompactionInterval.Seconds()), Meaning: "Whole seconds of etcd's history to keep. 0: never compact."},
	}
	for _, setting := range c.tlsTable() {
		all = append(all, setting.Setting)
	}
	for _, setting := range c.settings.Describe() {
		all = append(all, Setting{Key: setting.Key, Value: setting.Value, Meaning: setting.Meaning})
	}
	return all
}

// advertiseHostName gives remote clients a name to dial where the listener has none.
func (c *Config) advertiseHostName() {
	if host, _, err := net.SplitHostPort(c.Listen); err != nil || host != "" && !net.ParseIP(host).IsUnspecified() {
		return
	}
	if name, err := os.Hostname(); err == nil {
		c.settings.AdvertiseByDefault(name)
	}
}

// Validate finds settings that contradict each other, and touches no file. Start does so too.
func (c *Config) Validate() error {
	if c.role == noRole {
		return errNoRole
	}
	return c.settings.Validate()
}

func isLoopback(address string) bool {
	host, _, err := net.SplitHostPort(address)
	return err == nil && (host == "localhost" || net.ParseIP(host).IsLoopback())
}

func setHost(address *string, name string) error {
	_, port, err := net.SplitHostPort(*address)
	if err != nil {
		return err
	}
	joined := net.JoinHostPort(name, port)
	if name == "" || host.CheckAddress(joined) != nil { // An empty host would mean every interface.
		return fmt.Errorf("%q is not a host name or an IP address", name)
	}
	*address = joined
	return nil
}

func setPlainPort(address *string, off *bool, port string) error {
	if *off = port == ""; *off {
		return nil
	}
	name, _, err := net.SplitHostPort(*address)
	if err == nil {
		err = host.CheckPort(port)
	}
	if err == nil {
		*address = net.JoinHostPort(name, port)
	}
	return err
}

func setMebibytes(bytes *int64, value string) error {
	const mebibytesMax = 1 << 20
	mebibytes, err := strconv.ParseInt(value, 10, 64)
	if err != nil || mebibytes < 1 || mebibytes > mebibytesMax {
		return fmt.Errorf("%q is not a number of mebibytes from 1 to %d", value, mebibytesMax)
	}
	*bytes = mebibytes << 20
	return nil
}

func setLimit(most *int, value string) error {
	count, err := strconv.ParseInt(value, 10, 32)
	if err != nil || count < -1 {
		return fmt.Errorf("%q is not a number from 1 to %d, or 0 or -1 for no limit", value, math.MaxInt32)
	}
	if *most = int(count); count < 1 {
		*most = math.MaxInt32
	}
	return nil
}

func setSwitch(on *bool, value string) error {
	if !strings.EqualFold(value, "true") && !strings.EqualFold(value, "false") {
		return fmt.Errorf("%q is neither true nor false", value)
	}
	*on = strings.EqualFold(value, "true")
	return nil
}

func setSeconds(duration *time.Duration, value string, least uint64) error {
	seconds, err := strconv.ParseUint(value, 10, 32)
	if err != nil || seconds < least {
		return fmt.Errorf("%q is not a number of seconds from %d to %d", value, least, uint32(math.MaxUint32))
	}
	*duration = time.Duration(seconds) * time.Second
	return nil
}
