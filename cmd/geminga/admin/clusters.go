package admin

import (
	"encoding/json"
	"maps"
)

const tokenKey = "authenticationParameters"

func clusterVerbs() []verb {
	addresses := []option{
		flag("--url", aText, "its HTTP URL").field("serviceUrl"),
		flag("--url-secure", aText, "its HTTPS URL").field("serviceUrlTls"),
		flag("--broker-url", aText, "its pulsar:// URL").field("brokerServiceUrl"),
		flag("--broker-url-secure", aText, "its pulsar+ssl:// URL").field("brokerServiceUrlTls"),
		flag("--tls-enable", aSwitch, "replicate to it over TLS").field("brokerClientTlsEnabled"),
		flag("--auth-parameters", aText, "token:TOKEN for replicators to show it; empty for none").field(tokenKey),
	}
	return []verb{
		{name: "list", purpose: "List the clusters", route: "GET clusters"},
		{name: "get", purpose: "Show a cluster's addresses", on: aCluster, route: "GET clusters/{}"},
		{name: "create", purpose: "Make a cluster known", on: aCluster, route: "PUT clusters/{}", options: addresses, run: sendFields},
		{name: "update", purpose: "Change the given addresses of a cluster", on: aCluster, route: "POST clusters/{}", options: addresses, run: amend},
		{name: "delete", purpose: "Forget a cluster", on: aCluster, route: "DELETE clusters/{}"},
	}
}

func tenantVerbs() []verb {
	fields := []option{
		flag("--admin-roles -r", aList, "roles that administer the tenant").field("adminRoles"),
		flag("--allowed-clusters -c", aList, "clusters that it may use; for a new tenant, all by default").field("allowedClusters"),
	}
	return []verb{
		{name: "list", purpose: "List the tenants", route: "GET tenants"},
		{name: "get", purpose: "Show a tenant's roles and clusters", on: aTenant, route: "GET tenants/{}"},
		{name: "create", purpose: "Create a tenant", on: aTenant, route: "PUT tenants/{}", options: fields, run: createTenant},
		{name: "update", purpose: "Replace a tenant's roles, its clusters, or both", on: aTenant, route: "POST tenants/{}", options: fields, run: amend},
		{name: "delete", purpose: "Delete a tenant", on: aTenant, route: "DELETE tenants/{}", options: []option{force("delete its namespaces too")}},
	}
}

func force(help string) option { return flag("--force -f", aSwitch, help).query("force") }

func createTenant(call *invocation) (err error) {
	if call.values["allowedClusters"] == nil {
		if call.values["allowedClusters"], err = get[json.RawMessage](call.ctx, call.client, "clusters"); err != nil {
			return err
		}
	}
	return sendFields(call)
}

// sendFields sends an object even if no flag was given.
func sendFields(call *invocation) error { return sendWith(call, call.values) }

// amend keeps the fields that no flag names, since the route replaces them all.
func amend(call *invocation) error {
	present, err := get[map[string]json.RawMessage](call.ctx, call.client, call.request.path)
	if err != nil {
		return err
	}
	fields := map[string]json.RawMessage{}
	maps.Copy(fields, present)
	if call.values[tokenKey] != nil {
		delete(fields, "authenticationPlugin") // With it, the server takes an empty token to mean the old one.
	}
	maps.Copy(fields, call.values)
	return sendWith(call, fields)
}

func sendWith[Body any](call *invocation, body Body) (err error) {
	if call.request.body, err = json.Marshal(body); err != nil {
		return err
	}
	return call.sendAndPrint()
}

func brokerVerbs() []verb {
	const settings = "brokers/configuration"
	key := flag("--config -c", aName, "the setting's key").named("key").must()
	return []verb{
		{name: "list", purpose: "List the brokers that are up", on: aCluster.optional(), route: "GET brokers/{}"},
		{name: "leader-broker", purpose: "Show the first broker by address; none leads", route: "GET brokers/leaderBroker"},
		{name: "healthcheck", purpose: "Check that the broker holds its lease, and sees enough writable bookies", route: "GET brokers/health"},
		{name: "version", purpose: "Show the broker's version", route: "GET brokers/version"},
		{name: "list-dynamic-config", purpose: "List the settings that can change without a restart", route: "GET " + settings},
		{name: "get-runtime-config", purpose: "Show the settings in force", route: "GET " + settings + "/runtime"},
		{name: "get-all-dynamic-config", purpose: "Show the settings that have been changed", route: "GET " + settings + "/values"},
		{
			name: "update-dynamic-config", purpose: "Change a setting on every broker", route: "POST " + settings + "/{key}/{value}",
			options: []option{key, flag("--value -v", aName, "its new value").named("value").must()},
		},
		{name: "delete-dynamic-config", purpose: "Undo the change of a setting", route: "DELETE " + settings + "/{key}", options: []option{key}},
	}
}
