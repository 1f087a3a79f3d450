package errand

import (
	"maps"
	"slices"

	"geminga/impl/broker"
	"geminga/impl/env"
	"geminga/impl/meta"
	"geminga/impl/wire"
	"geminga/sim/draw"
)

// keepHouse is the life of a tenant, of a cluster that it names, and of a setting. All have the errand's name.
func (r *runner) keepHouse() {
	home := meta.NamespaceName(r.name + "/home")
	r.foundTenant(home)
	r.label(home)
	r.override()
	r.admin("deleting its tenant", func(t *env.Task, a *broker.Admin) error { return a.DeleteTenant(t, r.name, true) }, broker.ErrNotFound)
	r.admin("deleting its cluster", func(t *env.Task, a *broker.Admin) error { return a.DeleteCluster(t, r.name) }, broker.ErrNotFound)
	left := query(r, "listing tenants and clusters", func(t *env.Task, a *broker.Admin) ([]string, error) {
		return append(a.Tenants(t), a.Clusters(t)...), nil
	})
	r.require(slices.Contains(left, "public") && !slices.Contains(left, r.name), wrongAnswer, "they are %v", left)
	r.refusedAs(broker.ErrNotFound, "a deleted tenant's namespace", func(t *env.Task, a *broker.Admin) error {
		_, err := a.NamespaceProperties(t, home)
		return err
	})
}

func (r *runner) foundTenant(home meta.NamespaceName) {
	type (
		task  = *env.Task
		admin = *broker.Admin
	)
	elsewhere, remote := meta.Tenant{AllowedClusters: []string{r.name}}, meta.KnownCluster{ServiceURL: "http://" + r.name}
	createHome := func(t task, a admin) error { return a.CreateNamespace(t, home, broker.NamespaceOptions{Bundles: 1}) }
	r.refusedAs(broker.ErrInvalid, "a tenant of an unknown cluster", func(t task, a admin) error { return a.CreateTenant(t, r.name, elsewhere) })
	r.admin("creating a cluster", func(t task, a admin) error { return a.CreateCluster(t, r.name, meta.KnownCluster{}) }, broker.ErrExists)
	r.admin("updating a cluster", func(t task, a admin) error { return a.UpdateCluster(t, r.name, remote) })
	known := query(r, "reading a cluster", func(t task, a admin) (meta.KnownCluster, error) { return a.Cluster(t, r.name) })
	r.require(known.ServiceURL == remote.ServiceURL, wrongAnswer, "it is %+v", known)
	r.admin("creating a tenant", func(t task, a admin) error { return a.CreateTenant(t, r.name, elsewhere) }, broker.ErrExists)
	r.refusedAs(broker.ErrInvalid, "a namespace where its tenant is not allowed", createHome)
	r.admin("updating a tenant", func(t task, a admin) error {
		return a.UpdateTenant(t, r.name, meta.Tenant{AdminRoles: []string{"keeper"}, AllowedClusters: []string{r.name, a.ClusterName()}})
	})
	r.admin("creating a tenant's namespace", createHome, broker.ErrExists)
	r.refusedAs(broker.ErrNotEmpty, "the deletion of a tenant with a namespace", func(t task, a admin) error { return a.DeleteTenant(t, r.name, false) })
	r.refusedAs(broker.ErrNotEmpty, "a tenant's leaving its namespaces", func(t task, a admin) error { return a.UpdateTenant(t, r.name, elsewhere) })
	r.refusedAs(broker.ErrInUse, "the deletion of a tenant's cluster", func(t task, a admin) error { return a.DeleteCluster(t, r.name) })
}

// label sets a property, and sees that none is left from an earlier life of the namespace or topic.
func (r *runner) label(home meta.NamespaceName) {
	name, err := wire.ParseTopic("persistent://" + string(home) + "/wide")
	if r.Failed(err) {
		return
	}
	r.createTopic(name, 2)
	want := map[string]string{"errand": r.name, string(r.nextLetter().value()): "set"}
	add := func(stored map[string]string) { maps.Copy(stored, want) }
	r.admin("labelling a namespace", func(t *env.Task, a *broker.Admin) error { return a.ChangeNamespaceProperties(t, home, add) })
	r.admin("labelling a topic", func(t *env.Task, a *broker.Admin) error { return a.ChangeTopicProperties(t, name, add) })
	got := query(r, "reading properties", func(t *env.Task, a *broker.Admin) (map[string]string, error) { return a.NamespaceProperties(t, home) })
	described := query(r, "describing a topic", func(t *env.Task, a *broker.Admin) (broker.TopicDescription, error) { return a.Describe(t, name, false) })
	r.require(maps.Equal(got, want) && maps.Equal(described.Properties, want), wrongAnswer, "they are %v and %v, not %v", got, described.Properties, want)
	listed := query(r, "listing partitioned topics", func(t *env.Task, a *broker.Admin) ([]string, error) {
		return a.PartitionedTopics(t, home, broker.Persistent)
	})
	r.require(slices.Equal(listed, []string{name.String()}), wrongAnswer, "they are %v", listed)
}

// override changes a setting by too little for any other errand or workload to notice.
func (r *runner) override() {
	const name, value = "maxNumPartitionsPerPartitionedTopic", "65000"
	applied := query(r, "overriding a setting", func(t *env.Task, a *broker.Admin) (string, error) {
		err := a.SetOverride(t, name, value)
		return a.Settings()[name], err
	})
	r.require(applied == value, wrongAnswer, "the broker that took it has %s", applied)
	r.refusedAs(broker.ErrInvalid, "a bad override", func(t *env.Task, a *broker.Admin) error {
		return a.SetOverride(t, draw.Pick(r.env.Rand, name, "clusterName", "nonsense"), "none")
	})
	r.admin("removing an override", func(t *env.Task, a *broker.Admin) error { return a.RemoveOverride(t, name) })
	left := query(r, "reading the overrides", func(t *env.Task, a *broker.Admin) (map[string]string, error) { return a.Overrides(t) })
	r.require(left[name] == "", wrongAnswer, "they are %v", left)
}
