// Package broker serves Pulsar's binary protocol. It owns bundles of topics under a lease, loads
// their topics on demand, and keeps nothing on a disk of its own.
package broker

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/tidwall/btree"

	"geminga/impl/auth"
	"geminga/impl/broker/balance"
	"geminga/impl/client"
	"geminga/impl/coordinator"
	"geminga/impl/env"
	"geminga/impl/ledger"
	"geminga/impl/log"
	"geminga/impl/meta"
	"geminga/impl/policy"
	"geminga/impl/prefetch"
	"geminga/impl/topic"
	"geminga/impl/topic/compact"
	"geminga/impl/topic/dedup"
	"geminga/impl/wire"
)

// Config is all that can be set on a broker.
type Config struct {
	Topic       topic.Config
	Ledger      ledger.Config
	Coordinator coordinator.Config
	Heal        ledger.HealConfig
	// Heals lets this broker take its turn at restoring missing copies.
	Heals bool
	// AdvertisedHost replaces the listener's host in lookups.
	AdvertisedHost string
	// HTTPAddress is where other brokers forward the admin calls that need this one.
	HTTPAddress, HTTPSAddress string
	// Aside hashes passwords. If it is nil, the loop does.
	Aside Aside
	// SecureListen is an address to serve on env.SecureNet, and SecurePeers has other brokers dialled there.
	SecureListen string
	SecurePeers  bool
	Balancing    Balancing
	Security     Security
	// RemoteCredentials are shown to another cluster whose record has no token.
	RemoteCredentials client.Credentials
	// Version is told to clients.
	Version string

	MessageBytesMax int
	CacheBytes      int
	// CatchUpBytesPerSecond holds back reads of backlogs while there are publishers, unless it is zero.
	CatchUpBytesPerSecond int64
	// PublishBytesMax bounds the unconfirmed sends of all connections, and ConnectionBytesMax those
	// of one. Past either, the broker stops reading.
	PublishBytesMax    int
	ConnectionBytesMax int
	// SendBufferBytes is how much may wait for one client before its consumers are passed over.
	SendBufferBytes int
	// DispatchBytesMax is how much may wait for all clients together, beyond a small reserve for each.
	DispatchBytesMax int
	// LoadedTopicsMax is how many topics may be loaded before the unused ones are unloaded early.
	LoadedTopicsMax int
	// AttachmentsMax bounds the producers and consumers of one connection.
	AttachmentsMax int
	// ConnectionsMax bounds all connections, and HostConnectionsMax those from one address.
	ConnectionsMax, HostConnectionsMax int
	// IncompleteBytesMax bounds the memory of the frames that have arrived in part.
	IncompleteBytesMax int

	SessionTTL        time.Duration
	KeepAliveInterval time.Duration
	ProbeTimeout      time.Duration

	// Defaults are what a topic obeys where neither it nor its namespace says otherwise.
	Defaults      policy.Effective
	PartitionsMax int
	// WakeInterval is the least time between two loads that no client asked for.
	WakeInterval time.Duration
	Dynamic      Dynamic
}

// Broker is one life of a broker.
type Broker struct {
	env       *env.Env
	scope     *env.Scope
	config    Config
	store     meta.Store
	self      meta.Broker
	ledgers   *ledger.Client
	healer    *ledger.Healer
	cache     *log.Cache
	prover    *meta.Prover
	failed    func(error)
	cluster   meta.Cluster
	guard     *auth.Guard
	passwords passwordDesk
	permits   permits
	dynamic   dynamicState
	// bound and secureBound are where it listens.
	bound, secureBound string
	// peerClient carries what coordinators and topics ask of each other across brokers.
	peerClient *client.Client
	seats      map[uint64]*seat
	remotes    map[remoteKey]remote

	peers         btree.Map[string, *peer]
	announcedLoad balance.Load
	tenure        *tenure // Nil between sessions.
	tenured       env.Signal
	stopping      bool

	stale      btree.Map[string, *slot] // Loaded topics whose policies may have changed.
	staled     env.Signal
	deletions  map[wire.Topic]*env.Signal // Those under way here, each with the signal of its end.
	waking     env.Gate
	askedLoads int // Loads under way that a client asked for.

	noSpace      bool // The bookies have no room for messages.
	spaceChanged env.Signal

	connections  btree.Map[connectionID, *connection]
	accepted     connectionID
	attachments  prefetch.Crowd // Producers and consumers.
	loadedTopics int
	unsentBytes  int
	frameBuffers wire.Spares

	connectionsFrom map[string]int // By host.
	incompleteBytes int

	publishing pressure
	scratch    []byte // For encoding one frame.
	forwarded  []byte // Likewise, for a payload that goes to another cluster.
	inspector  dedup.Inspector
	workshop   compact.Workshop
}

// Start listens at once. Clients wait until ready has been called.
func Start(e *env.Env, config Config, listen string, ready func(), failed func(error)) (*Broker, error) {
	b := &Broker{env: e, scope: e.Root().Child(), config: config, store: meta.NewStore(e), deletions: map[wire.Topic]*env.Signal{}}
	var err error
	b.passwords.proven = map[auth.Role][sha256.Size]byte{}
	if b.guard, err = auth.NewGuard(config.Security.Config); err != nil {
		b.scope.Close()
		return nil, err
	}
	if err := b.listen(listen); err != nil {
		b.scope.Close()
		return nil, err
	}
	b.failed, b.connectionsFrom = failed, map[string]int{}
	b.seats, b.remotes = map[uint64]*seat{}, map[remoteKey]remote{}
	b.cache = log.NewCache(e, b.scope, config.CacheBytes, config.CatchUpBytesPerSecond)
	b.prover = b.store.NewProver(b.scope)
	b.scope.Go(func(t *env.Task) {
		var err error
		if b.cluster, err = b.store.JoinCluster(t); err == nil {
			b.peerClient, err = b.newPeerClient()
		}
		if err != nil {
			failed(fmt.Errorf("join the cluster: %w", err))
			return
		}
		b.ledgers = ledger.NewClient(e, b.scope, config.Ledger)
		b.healer = b.ledgers.NewHealer(config.Heal)
		b.scope.Go(b.followSpace)
		b.followPeers()
		b.followPolicies()
		b.followRules()
		b.followOverrides(t)
		b.store.KeepSession(b.scope, config.SessionTTL, b.beginTenure)
		b.currentTenure(t)
		ready()
	})
	return b, nil
}

// Stop unloads the topics, gives up the bundles and hangs up. It takes little longer than the
// unload timeout, whatever is down.
func (b *Broker) Stop(done func()) {
	b.stopping = true
	b.scope.OnClose(func() { b.env.Root().Post(done) })
	b.scope.After(b.config.Topic.UnloadTimeout+time.Second, b.scope.Close)
	b.scope.Go(func(t *env.Task) {
		if held := b.tenure; held != nil {
			held.leave(t)
		}
		b.scope.Close()
	})
}
