package admin

import (
	"encoding/base64"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"geminga/impl/auth"
	"geminga/impl/host/certs/certstest"
	"geminga/impl/pulsar"
	"geminga/impl/server/servertest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestEveryVerbOnARealServer(t *testing.T) {
	standalone := servertest.Start(t)
	client := must(pulsar.NewClient(pulsar.ClientOptions{URL: standalone.URL()}))
	defer client.Close()
	s := newShell(t, standalone.HTTPURL())
	s.playCluster()
	s.playTenants()
	s.playTopics(standalone.URL())
	s.playPolicies()
	s.playPermissions()
	s.playBacklogs(client)
	s.playSchemas()
	s.playTransactions(client)
	s.playCompletions()
	s.play(`
		tenants delete shop ! 409 Conflict
		namespaces delete shop/eu ! 409 Conflict
		namespaces delete shop/eu --force
		tenants delete shop
		tenants get shop ! 404 Not Found`)

	untried := slices.DeleteFunc(leaves(NewCommand()), func(path string) bool { return s.succeeded[path] })
	require.Equal(t, []string{"admin bookies decommission"}, untried, "only that needs a second bookie")
}

func TestTokensOverTLS(t *testing.T) {
	const secret = "thirty-two bytes is the very least"
	files := certstest.NewAuthority(t).Issue("broker")
	standalone := servertest.Start(t, "webServicePortTls=0", "tlsCertificateFilePath="+files.CertificateFile, "tlsKeyFilePath="+files.KeyFile,
		"authenticationEnabled=true", "authenticationProviders=token", "authorizationEnabled=true", "superUserRoles=root",
		"tokenSecretKey=data:;base64,"+base64.StdEncoding.EncodeToString([]byte(secret)))
	s := newShell(t, standalone.HTTPSURL())
	require.NoError(t, standalone.Restart(), "it must come back on the same port")
	s.play(strings.NewReplacer("TRUST", "--tls-trust-cert-path "+files.TrustFile, "ROOT", auth.IssueToken(secret, "root", 0), "ADA", auth.IssueToken(secret, "ada", 0)).Replace(`
		clusters list --token ROOT ! see --tls-trust-cert-path
		clusters list TRUST ! credentials go in
		clusters create west TRUST --token ADA ! 403 Forbidden
		clusters list TRUST --auth-params token:ROOT = standalone`))
}

func (s *shell) playCluster() {
	bookie := strings.Fields(strings.Split(must(s.run("bookies", "list")), "\n")[1])[0]
	s.play(fmt.Sprintf(`
		bookies list --json ~ "state":"active"
		bookies under-replicated = 0
		bookies decommission %[1]s ! add a bookie first
		bookies recommission %[1]s
		brokers list = %[2]s
		brokers list standalone --json = ["%[2]s"]
		brokers leader-broker ~ "brokerId":"%[2]s"
		brokers healthcheck = ok
		brokers healthcheck --json = "ok"
		brokers list-dynamic-config ~ brokerDeduplicationEnabled
		brokers update-dynamic-config --config brokerDeduplicationEnabled --value true
		brokers get-all-dynamic-config = {"brokerDeduplicationEnabled":"true"}
		brokers delete-dynamic-config --config brokerDeduplicationEnabled
		brokers get-runtime-config ~ "allowAutoTopicCreation":"true"
		clusters create west --url http://127.0.0.1:1 --broker-url pulsar://127.0.0.1:2
		clusters update west --url http://127.0.0.1:3
		clusters get west ~ "serviceUrl":"http://127.0.0.1:3"
		clusters get west ~ "brokerServiceUrl":"pulsar://127.0.0.1:2"
		clusters update west --auth-parameters token:a.b.c
		clusters update west --url http://127.0.0.1:4
		clusters get west ~ AuthenticationToken
		clusters update west --auth-parameters=
		clusters get west = {"serviceUrl":"http://127.0.0.1:4","brokerServiceUrl":"pulsar://127.0.0.1:2"}
		clusters create bare
		clusters delete bare
		clusters list = standalone west
		clusters delete west`, bookie, strings.TrimPrefix(s.url, "http://")))
	assert.NotEmpty(s, must(s.run("brokers", "version")))
}

func (s *shell) playTenants() {
	s.play(`
		tenants create shop -r ada
		tenants create shop ! 409 Conflict
		tenants update shop --admin-roles ada,bob -r cy
		tenants get shop = {"adminRoles":["ada","bob","cy"],"allowedClusters":["standalone"]}
		tenants list ~ shop
		namespaces create shop/eu --bundles 2 --clusters standalone
		namespaces list shop --json = ["shop/eu"]
		namespaces bundles shop/eu ~ "numBundles":2
		namespaces set-clusters shop/eu -c standalone
		namespaces get-clusters shop/eu = standalone
		namespaces set-properties shop/eu -p a=1,b=x,y -p c=d=e
		namespaces set-property shop/eu -k path -v /a/b
		namespaces get-properties shop/eu = {"a":"1","b":"x,y","c":"d=e","path":"/a/b"}
		namespaces get-property shop/eu -k b = x,y
		namespaces remove-property shop/eu -k b = x,y
		namespaces get-property shop/eu -k b --json = null
		namespaces set-properties shop/eu -p b=
		namespaces get-property shop/eu -k b --json = ""
		namespaces clear-properties shop/eu
		namespaces get-properties shop/eu = {}`)
}

func (s *shell) playTopics(url string) {
	s.play(`
		topics create shop/eu/plain -m owner=ada
		topics update-properties shop/eu/plain -p tier=gold
		topics remove-properties shop/eu/plain -k tier
		topics get-properties shop/eu/plain = {"owner":"ada"}
		topics create non-persistent://shop/eu/fleeting
		topics list shop/eu = persistent://shop/eu/plain non-persistent://shop/eu/fleeting
		topics list shop/eu -td non-persistent = non-persistent://shop/eu/fleeting
		namespaces topics shop/eu --mode non_persistent = non-persistent://shop/eu/fleeting
		topics delete non-persistent://shop/eu/fleeting
		topics list-partitioned-topics shop/eu --json = []
		topics create-partitioned-topic shop/eu/split -p 2
		topics update-partitioned-topic shop/eu/split -p 3
		topics get-partitioned-topic-metadata shop/eu/split ~ "partitions":3
		topics list-partitioned-topics shop/eu = persistent://shop/eu/split
		topics partitioned-stats shop/eu/split --per-partition ~ split-partition-2
		topics partitioned-stats-internal shop/eu/split ~ split-partition-2
		topics partitioned-terminate shop/eu/split ~ ledgerId
		topics delete-partitioned-topic shop/eu/split -f
		topics stats shop/eu/split ! 404 Not Found
		topics bundle-range shop/eu/plain ~ _0x
		topics unload shop/eu/plain
		namespaces unload shop/eu
		topics lookup shop/eu/plain --json ~ "httpUrl"
		topics lookup shop/eu/plain = ` + url)
}

// playPolicies sets, reads and removes each policy on each level.
func (s *shell) playPolicies() {
	const same, none = "=", ""
	const dispatch = `{"dispatchThrottlingRateInMsg":5,"dispatchThrottlingRateInByte":-1,"ratePeriodInSecond":2`
	for _, row := range []struct{ onNamespace, onTopic, shows string }{
		{"deduplication --disable", same, "false"},
		{"deduplication -e", same, "true"},
		{"message-ttl -ttl 2d", "message-ttl -t 2d", "172800"},
		{"retention -t 3h -s -1", same, `{"retentionTimeInMinutes":180,"retentionSizeInMB":-1}`},
		{"compaction-threshold -t 10M", same, "10485760"},
		{"persistence -e 1 -w 1 -a 1 -r 0.5", same, `"bookkeeperAckQuorum":1,"managedLedgerMaxMarkDeleteRate":0.5`},
		{"bookie-affinity-group -pg fast -sg slow", none, `{"bookkeeperAffinityGroupPrimary":"fast","bookkeeperAffinityGroupSecondary":"slow"}`},
		{"delayed-delivery -e -t 2s", same, `"active":true,"tickTime":2000`},
		{"max-producers-per-topic -p 7", "max-producers -p 7", "7"},
		{"max-consumers-per-topic -c 7", "max-consumers -c 7", "7"},
		{"max-consumers-per-subscription -c 7", same, "7"},
		{"max-subscriptions-per-topic -m 7", "max-subscriptions-per-topic -s 7", "7"},
		{"max-unacked-messages-per-consumer -c 7", "max-unacked-messages-per-consumer -m 7", "7"},
		{"max-unacked-messages-per-subscription -c 7", "max-unacked-messages-per-subscription -m 7", "7"},
		{"max-topics-per-namespace -t 7", none, "7"},
		{none, "max-message-size -m 512K", "524288"},
		{"publish-rate -b 1M", same, `{"publishThrottlingRateInMsg":-1,"publishThrottlingRateInByte":1048576}`},
		{"dispatch-rate -md 5 -dt 2", same, dispatch},
		{"subscription-dispatch-rate -md 5 -dt 2 -rp", same, dispatch + `,"relativeToPublishRate":true`},
		{"subscribe-rate -sr 5", same, `{"subscribeThrottlingRatePerConsumer":5,"ratePeriodInSecond":30}`},
		{"auto-topic-creation -e -t partitioned -n 3", none, `{"allowAutoTopicCreation":true,"topicType":"partitioned","defaultNumPartitions":3}`},
		{"auto-subscription-creation", same, `{"allowAutoSubscriptionCreation":false}`},
		{"subscription-expiration-time -t 90", none, "90"},
		{"inactive-topic-policies -e -t 1w -m delete_when_no_subscriptions", same, `"maxInactiveDurationSeconds":604800,"deleteWhileInactive":true`},
		{"schema-compatibility-strategy -c backward", "schema-compatibility-strategy -s backward", "BACKWARD"},
		{"is-allow-auto-update-schema -d", none, "false"},
		{"schema-validation-enforce -e", same, "true"},
	} {
		if row.onTopic == same {
			row.onTopic = row.onNamespace
		}
		for _, level := range [][3]string{{"namespaces", "shop/eu", row.onNamespace}, {"topicPolicies", "shop/eu/plain", row.onTopic}} {
			if name, flags, _ := strings.Cut(level[2], " "); name != none {
				line := func(verb string) string { return fmt.Sprintf("%s %s-%s %s", level[0], verb, name, level[1]) }
				s.play(fmt.Sprintf("%s %s\n%s ~ %s\n%s", line("set"), flags, line("get"), row.shows, line("remove")))
				assert.NotContains(s, flatten(must(s.run(strings.Fields(line("get"))...))), row.shows, line("remove"))
			}
		}
	}
	s.play(`
		namespaces set-message-ttl shop/eu --messageTTL 3600
		namespaces policies shop/eu ~ "message_ttl_in_seconds":3600
		topicPolicies get-message-ttl shop/eu/plain = null
		topicPolicies set-replication-clusters shop/eu/plain -c standalone
		topicPolicies get-replication-clusters shop/eu/plain ~ standalone
		topicPolicies remove-replication-clusters shop/eu/plain
		topics get-message-ttl shop/eu/plain -ap = 3600
		namespaces set-backlog-quota shop/eu -l 2G -p producer_exception
		namespaces get-backlog-quotas shop/eu ~ "destination_storage":{"limitSize":2147483648
		namespaces remove-backlog-quota shop/eu
		topicPolicies set-backlog-quota shop/eu/plain -lt 1h -p consumer_backlog_eviction
		topicPolicies get-backlog-quota shop/eu/plain ~ "limitTime":3600
		topicPolicies remove-backlog-quota shop/eu/plain -t message_age
		topicPolicies get-backlog-quota shop/eu/plain = {}`)
}

func (s *shell) playPermissions() {
	s.play(`
		namespaces grant-permission shop/eu --role ada --actions produce
		topics grant-permission shop/eu/plain --role bob --actions consume
		namespaces permissions shop/eu = {"ada":["produce"]}
		topics permissions shop/eu/plain = {"ada":["produce"],"bob":["consume"]}
		namespaces revoke-permission shop/eu --role ada
		topics revoke-permission shop/eu/plain --role bob
		topics permissions shop/eu/plain = {}
		namespaces grant-subscription-permission shop/eu --subscription s --roles ada,bob
		namespaces revoke-subscription-permission shop/eu --subscription s --role ada
		namespaces subscription-permission shop/eu = {"s":["bob"]}
		namespaces set-subscription-auth-mode shop/eu -m Prefix
		namespaces get-subscription-auth-mode shop/eu = Prefix`)
}

func (s *shell) playBacklogs(client pulsar.Client) {
	s.play(`
		namespaces create public/log
		namespaces set-retention public/log -t -1 -s -1
		topics create public/log/t
		topics create-subscription public/log/t -s s -m earliest`)
	producer := must(client.NewProducer(s.Context(), pulsar.ProducerOptions{Topic: "public/log/t"}))
	var ids []string
	for _, value := range []string{"a", "b", "\xff"} {
		ids = append(ids, must(producer.Send(s.Context(), pulsar.Outgoing{Key: "k", Value: []byte(value), Properties: map[string]string{"p": "q"}})).String())
	}
	second := strings.Split(ids[1], ":")
	ledger, entry := second[0], second[1]
	s.play(strings.NewReplacer("T ", "public/log/t ", "LEDGER", ledger, "ENTRY", entry).Replace(`
		topics subscriptions T = s
		topics stats T -gpb ~ "msgBacklog":3
		topics stats-internal T ~ "numberOfEntries":3
		topics info-internal T ~ "ledgerId":LEDGER
		topics last-message-id T ~ "ledgerId":LEDGER
		topics get-message-id T -d 2020-01-01T00:00:00Z ~ "entryId":0
		topics get-message-by-id T -l LEDGER -e ENTRY ~ "properties":{"p":"q"},"value":"b"
		topics examine-messages T ~ "value_base64":"/w=="
		topics peek-messages T -s s -n 9 ~ "value_base64":"/w=="
		topics peek-messages T -s typo ! no subscription "typo"
		topics skip T -s s -n 1
		topics peek-messages T -s s ~ "value":"b"
		topics reset-cursor T -s s -m LEDGER:ENTRY -e
		topics stats T ~ "msgBacklog":1
		topics reset-cursor T -s s -t 1h
		topics expire-messages T -s s -t 1h
		topics expire-messages-all-subscriptions T -t 1h
		topics stats T ~ "msgBacklog":3
		topics clear-backlog T -s s
		topics peek-messages T -s s = []
		topics reset-cursor T -s s -m earliest
		namespaces clear-backlog public/log --force
		topics stats T ~ "msgBacklog":0
		topics create-subscription T -s other --replicated
		topics get-replicated-subscription-status T -s other ~ true
		topics set-replicated-subscription-status T -s other --disable
		topics get-replicated-subscription-status T -s other ~ false
		topics unsubscribe T -s s
		namespaces unsubscribe public/log -s other
		topics subscriptions T --json = []
		topics compact public/log/t
		topics compaction-status T -w ~ "status":"SUCCESS"
		topics truncate public/log/t
		topics terminate T ~ "ledgerId"`))
}

func (s *shell) playSchemas() {
	s.Chdir(s.TempDir())
	record := func(fields string) string {
		return fmt.Sprintf(`{"type":"AVRO","schema":%q}`, `{"type":"record","name":"R","fields":[`+fields+`]}`)
	}
	require.NoError(s, os.WriteFile("first", []byte("\ufeff"+record("")), 0o600))
	require.NoError(s, os.WriteFile("clash", []byte(record(`{"name":"n","type":"int"}`)), 0o600))
	s.input = record(`{"name":"n","type":"int","default":0}`)
	s.play(`
		schemas get t ! 404 Not Found
		schemas upload t -f first ~ "version":0
		schemas compatibility t -f clash ! not compatible
		schemas compatibility t -f - ~ "compatibility":true
		schemas upload t -f - ~ "version":1
		schemas get t ~ {"version":1,"type":"AVRO"
		schemas get t -v 0 ~ {"version":0,
		schemas get t -a ~ },{"version":1,
		schemas delete t ~ "version"
		schemas get t ! 404 Not Found`)
}

func (s *shell) playTransactions(client pulsar.Client) {
	id := must(client.Begin(s.Context(), time.Hour)).ID()
	s.play(strings.ReplaceAll(`
		transactions coordinators-list ~ "id":0
		transactions list --limit 5 ~ "status":"OPEN"
		transactions slow-transactions -t 1h = {}
		transactions transaction-metadata ID ~ "status":"OPEN"
		transactions abort-transaction ID
		transactions outcome ID ~ ABORTED`, "ID", fmt.Sprintf("-m %d -l %d", id.Most, id.Least)))
}

func (s *shell) playCompletions() {
	s.play(`
		__complete tenants get sh = shop :4
		__complete namespaces unload sh = shop/ :6
		__complete namespaces unload shop/ = shop/eu :4
		__complete topics stats persistent://shop/ = persistent://shop/eu/ :6
		__complete topics stats shop/eu/p = shop/eu/plain :4
		__complete topics stats absent/ = :4
		__complete namespaces set-subscription-auth-mode a/b -m P = None Prefix :4`)
}
