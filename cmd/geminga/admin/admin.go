// Package admin is the command `geminga admin`: pulsar-admin's nouns, verbs and flags, as tables
// over the admin API. It reaches a server through HTTP alone.
//
// Every mistake in a command line is reported before the command's RunE, which is how the caller
// tells bad usage from a failure.
package admin

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"geminga/cmd/geminga/access"

	"github.com/spf13/cobra"
)

// noun is a group of verbs.
type noun struct {
	name, purpose string
	verbs         []verb
}

func nouns() []noun {
	return []noun{
		{"bookies", "List and decommission bookies", bookieVerbs()},
		{"brokers", "List brokers, check one, and change settings", brokerVerbs()},
		{"clusters", "Keep the list of known clusters", clusterVerbs()},
		{"namespaces", "Manage namespaces, their policies and their permissions", slices.Concat(namespaceVerbs(), namespacePolicyVerbs())},
		{"schemas", "Read, register and delete schemas", schemaVerbs()},
		{"tenants", "Manage tenants", tenantVerbs()},
		{"topicPolicies", "Manage the policies of single topics", topicPolicyVerbs()},
		{"topics", "Manage topics, their subscriptions and their permissions", slices.Concat(topicVerbs(), subscriptionVerbs(), unlisted(topicPolicyVerbs()))},
		{"transactions", "Inspect and abort transactions", transactionVerbs()},
	}
}

// unlisted keeps verbs out of the help, where they are only an older spelling.
func unlisted(verbs []verb) []verb {
	for i := range verbs {
		verbs[i].hidden = true
	}
	return verbs
}

// NewCommand returns the command, with all that is under it.
func NewCommand() *cobra.Command {
	var c client
	admin := NewGroup("admin", "Administer a cluster through any of its brokers, as pulsar-admin does")
	admin.Example = "  geminga admin tenants create shop --admin-roles ada\n" +
		"  geminga admin namespaces set-deduplication shop/orders --enable\n" +
		"  geminga admin topics stats shop/orders/paid"
	flags := admin.PersistentFlags()
	flags.StringVar(&c.url, "admin-url", cmp.Or(os.Getenv(access.AdminURLVariable), access.DefaultAdminURL), "`URL` of a broker's HTTP listener; also $"+access.AdminURLVariable)
	flags.IntVar(&c.timeoutSeconds, "request-timeout", 90, "`SECONDS` to wait for each answer")
	flags.BoolVar(&c.json, "json", false, "print lists and names as JSON too")
	c.access.Register(flags)
	admin.PersistentPreRunE = func(*cobra.Command, []string) error { return c.check() }
	for _, n := range nouns() {
		group := NewGroup(n.name, n.purpose)
		for _, v := range n.verbs {
			group.AddCommand(v.command(&c))
		}
		admin.AddCommand(group)
	}
	return admin
}

// NewGroup makes a missing or mistyped subcommand an error, where cobra would print help and succeed.
func NewGroup(name, purpose string) *cobra.Command {
	return &cobra.Command{
		Use: name, Short: purpose, SuggestionsMinimumDistance: 2,
		Run: func(*cobra.Command, []string) {}, // Without it, cobra would not ask Args.
		Args: func(group *cobra.Command, args []string) error {
			if len(args) == 0 {
				return fmt.Errorf("%s needs a subcommand", name)
			}
			if near := group.SuggestionsFor(args[0]); len(near) > 0 {
				return fmt.Errorf("unknown command %q; did you mean %s?", args[0], strings.Join(near[:min(len(near), 3)], " or "))
			}
			return fmt.Errorf("unknown command %q", args[0])
		},
	}
}

// Respell replaces pulsar-admin's other spellings of flags with the main ones. The flag parser would
// take one like -ttl for three flags.
func Respell(root *cobra.Command, args []string) []string {
	args = append([]string{}, args...)
	command, _, err := root.Find(args)
	if err != nil {
		return args
	}
	for i := 0; i < len(args) && args[i] != "--"; i++ {
		spelling, value, joined := strings.Cut(args[i], "=")
		if main, known := command.Annotations[spelling]; known {
			if spelling, args[i] = main, main; joined {
				args[i] += "=" + value
			}
		}
		if !joined && takesValue(command, spelling) {
			i++
		}
	}
	return args
}

func takesValue(command *cobra.Command, spelling string) bool {
	name, long := strings.CutPrefix(spelling, "--")
	flag := command.Flag(name)
	if !long {
		if len(spelling) != 2 || spelling[0] != '-' {
			return false
		}
		flag = command.Flags().ShorthandLookup(spelling[1:])
	}
	return flag != nil && flag.NoOptDefVal == ""
}
