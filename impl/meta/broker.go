package meta

// BrokersPrefix holds a Presence for each broker that is up, under its lease.
const BrokersPrefix = "brokers/"

// Broker says how clients reach a broker.
type Broker struct {
	Address string `json:"address"` // HOST:PORT of the binary protocol.
}

// Presence is what a broker tells the others. It is written again when the load has changed much.
type Presence struct {
	Broker
	// Each of these is empty if there is no such listener. A broker that serves the binary protocol
	// only over TLS is known by its SecureAddress.
	SecureAddress string `json:"secureAddress,omitempty"`
	HTTPAddress   string `json:"httpAddress,omitempty"`
	HTTPSAddress  string `json:"httpsAddress,omitempty"`
	Load          int64  `json:"load"`
}

// URLs are the ways to a broker. Those that it lacks are empty.
type URLs struct{ Service, SecureService, HTTP, HTTPS string }

// URLs returns what lookups say of the broker.
func (p Presence) URLs() URLs {
	url := func(scheme, address string) string {
		if address == "" {
			return ""
		}
		return scheme + address
	}
	if p.Address == p.SecureAddress {
		p.Address = ""
	}
	return URLs{
		Service: url("pulsar://", p.Address), SecureService: url("pulsar+ssl://", p.SecureAddress),
		HTTP: url("http://", p.HTTPAddress), HTTPS: url("https://", p.HTTPSAddress),
	}
}

// Key is where the broker announces itself.
func (b Broker) Key() string { return BrokersPrefix + b.Address }
