package meta

const (
	// TenantsPrefix covers the Tenant records.
	TenantsPrefix = "tenants/"
	// KnownClustersPrefix covers the KnownCluster records.
	KnownClustersPrefix = "clusters/"
	// ConfigurationKey holds the Properties that override every broker's settings.
	ConfigurationKey = "configuration"
)

// Tenant is a group of namespaces.
type Tenant struct {
	// AdminRoles may administer all that the tenant has.
	AdminRoles []string `json:"adminRoles,omitempty"`
	// AllowedClusters are where it may have namespaces. None means this cluster, whatever its name.
	AllowedClusters []string `json:"allowedClusters,omitempty"`
	Nonce           uint64   `json:"nonce,omitempty"`
}

// TenantKey holds a Tenant.
func TenantKey(tenant string) string { return TenantsPrefix + tenant }

// TenantCensusKey is to a tenant and its namespaces what CensusKey is to a namespace and its topics.
func TenantCensusKey(tenant string) string { return "census/" + tenant }

// KnownCluster says where a cluster is reached. This one needs no record.
type KnownCluster struct {
	ServiceURL          string   `json:"serviceUrl,omitempty"`
	ServiceURLTLS       string   `json:"serviceUrlTls,omitempty"`
	BrokerServiceURL    string   `json:"brokerServiceUrl,omitempty"`
	BrokerServiceURLTLS string   `json:"brokerServiceUrlTls,omitempty"`
	Peers               []string `json:"peers,omitempty"`
	// Secure has replicators use TLS even if there is a plain URL. They show Token, or else the broker's own credentials.
	Secure bool   `json:"secure,omitempty"`
	Token  string `json:"token,omitempty"`
	Nonce  uint64 `json:"nonce,omitempty"`
}

// KnownClusterKey holds a KnownCluster.
func KnownClusterKey(name string) string { return KnownClustersPrefix + name }

// Properties are named texts that an operator has set.
type Properties struct {
	Values map[string]string `json:"values,omitempty"`
	Nonce  uint64            `json:"nonce,omitempty"`
}
