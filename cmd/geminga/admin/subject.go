package admin

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"geminga/cmd/geminga/text"
	"geminga/impl/wire"
)

const completionPatience = 2 * time.Second

// subject is what a verb's one argument names. The zero value takes no argument.
type subject struct {
	placeholder string
	path        func(argument string) (string, error)
	// candidates are those that the server knows, given what has been typed. One that ends in a
	// slash is only a beginning.
	candidates func(ctx context.Context, c *client, typed string) ([]string, error)
}

var (
	aBookie    = subject{"BOOKIE", segment, nil}
	aCluster   = subject{"CLUSTER", segment, listed("clusters")}
	aTenant    = subject{"TENANT", segment, listed("tenants")}
	aNamespace = subject{"TENANT/NAMESPACE", namespacePath, namespaceCandidates}
	aTopic     = subject{"TOPIC", topicPath, topicCandidates}
	// aSchemaTopic has no domain in its path.
	aSchemaTopic = subject{"TOPIC", func(argument string) (string, error) {
		path, err := topicPath(argument)
		_, path, _ = strings.Cut(path, "/")
		return path, err
	}, topicCandidates}
)

func (s subject) read(args []string) (path string, err error) {
	switch optional := strings.HasPrefix(s.placeholder, "["); {
	case len(args) == 0 && (s.path == nil || optional):
		return "", nil
	case s.path == nil:
		return "", fmt.Errorf("unexpected argument %q", args[0])
	case len(args) != 1:
		return "", fmt.Errorf("expected one %s, and got %d arguments", s.placeholder, len(args))
	}
	return s.path(args[0])
}

func (s subject) optional() subject {
	s.placeholder = "[" + s.placeholder + "]"
	return s
}

func segment(argument string) (string, error) {
	name, err := parseName(argument)
	return url.PathEscape(name), err
}

func namespacePath(argument string) (string, error) {
	tenant, namespace, _ := strings.Cut(argument, "/")
	first, tenantErr := segment(tenant)
	second, namespaceErr := segment(namespace)
	if tenantErr != nil || namespaceErr != nil || strings.Contains(namespace, "/") {
		return "", fmt.Errorf("%q is not TENANT/NAMESPACE", argument)
	}
	return first + "/" + second, nil
}

func topicPath(argument string) (string, error) {
	topic, err := wire.ParseTopic(argument)
	if err != nil {
		return "", err
	}
	domain, _, _ := strings.Cut(topic.String(), "://")
	namespace, err := namespacePath(topic.Namespace())
	if err != nil {
		return "", err
	}
	local, err := segment(topic.Local())
	return domain + "/" + namespace + "/" + local, err
}

// completer offers nothing if the server does not answer soon.
func (c *client) completer(s subject) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) (matches []cobra.Completion, directive cobra.ShellCompDirective) {
		directive = cobra.ShellCompDirectiveNoFileComp
		if s.candidates == nil || len(args) > 0 || c.check() != nil || c.open() != nil {
			return nil, directive
		}
		defer c.http.CloseIdleConnections()
		ctx, cancel := context.WithTimeout(command.Context(), completionPatience)
		defer cancel()
		candidates, _ := s.candidates(ctx, c, typed) // A shell has nowhere to show an error.
		for _, candidate := range candidates {
			if strings.HasPrefix(candidate, typed) && text.Printable(candidate) == candidate {
				if matches = append(matches, candidate); strings.HasSuffix(candidate, "/") {
					directive |= cobra.ShellCompDirectiveNoSpace
				}
			}
		}
		return matches, directive
	}
}

func listed(path string) func(context.Context, *client, string) ([]string, error) {
	return func(ctx context.Context, c *client, _ string) ([]string, error) { return get[[]string](ctx, c, path) }
}

func namespaceCandidates(ctx context.Context, c *client, typed string) ([]string, error) {
	if tenant, _, complete := strings.Cut(typed, "/"); complete {
		return get[[]string](ctx, c, "namespaces/"+url.PathEscape(tenant))
	}
	tenants, err := get[[]string](ctx, c, "tenants")
	return surround("", tenants, "/"), err
}

func topicCandidates(ctx context.Context, c *client, typed string) ([]string, error) {
	scheme, domain := "", "persistent"
	if given, rest, found := strings.Cut(typed, "://"); found {
		scheme, domain, typed = given+"://", url.PathEscape(given), rest
	}
	switch strings.Count(typed, "/") {
	case 0:
		tenants, err := namespaceCandidates(ctx, c, typed)
		return surround(scheme, tenants, ""), err
	case 1:
		namespaces, err := namespaceCandidates(ctx, c, typed)
		return surround(scheme, namespaces, "/"), err
	}
	namespace, err := namespacePath(typed[:strings.LastIndexByte(typed, '/')])
	if err != nil {
		return nil, err
	}
	topics, err := c.lists(ctx, domain+"/"+namespace, domain+"/"+namespace+"/partitioned")
	for i, topic := range topics {
		topics[i] = scheme + strings.TrimPrefix(topic, domain+"://")
	}
	return topics, err
}

func surround(before string, names []string, after string) []string {
	for i, name := range names {
		names[i] = before + name + after
	}
	return names
}
