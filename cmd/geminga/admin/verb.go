package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"
)

// verb is one command. Most are one request, which the route and the options describe in full.
type verb struct {
	name, purpose string
	on            subject
	// route is a method and a path, under /admin/v2 unless it starts with a slash. {} stands for the
	// subject, and {KEY} for an option that goes to the path. A part whose option is absent is left out.
	route   string
	options []option
	oneOf   []string // Flags of which exactly one must be given.
	hidden  bool
	// adjust, if set, may change the request, or refuse a mix of flags.
	adjust func(*invocation) error
	// run, if set, takes the place of sending the request and printing the answer.
	run func(*invocation) error
}

// invocation is a verb with its command line read.
type invocation struct {
	*client
	ctx     context.Context
	command *cobra.Command
	out     io.Writer
	subject string // As it goes into a path.
	request request
	values  map[string]json.RawMessage // By the options' keys.
}

func (v verb) command(c *client) *cobra.Command {
	call := &invocation{client: c}
	var settings []*setting
	command := &cobra.Command{
		Use: strings.TrimSpace(v.name + " " + v.on.placeholder), Short: v.purpose, Hidden: v.hidden,
		Annotations: map[string]string{},
		Args: func(_ *cobra.Command, args []string) (err error) {
			call.subject, err = v.on.read(args)
			return err
		},
		ValidArgsFunction: c.completer(v.on),
		PreRunE: func(*cobra.Command, []string) error {
			if err := call.compose(v.route, settings); err != nil || v.adjust == nil {
				return err
			}
			return v.adjust(call)
		},
		RunE: func(command *cobra.Command, _ []string) error {
			if err := c.open(); err != nil {
				return err
			}
			defer c.http.CloseIdleConnections()
			call.ctx, call.command, call.out = command.Context(), command, command.OutOrStdout()
			if v.run != nil {
				return v.run(call)
			}
			return call.sendAndPrint()
		},
	}
	for _, o := range v.options {
		settings = append(settings, o.register(command))
	}
	if len(v.oneOf) > 0 {
		command.MarkFlagsOneRequired(v.oneOf...)
		command.MarkFlagsMutuallyExclusive(v.oneOf...)
	}
	return command
}

func (call *invocation) compose(route string, settings []*setting) (err error) {
	r, fields := &call.request, map[string]json.RawMessage{}
	r.query, call.values = url.Values{}, map[string]json.RawMessage{}
	for _, s := range settings {
		if s.value == nil {
			continue
		}
		switch call.values[s.key] = s.value; s.to {
		case toQuery:
			r.query.Set(s.key, textOf(s.value))
		case toField:
			fields[s.key] = s.value
		case toBody:
			r.body = s.value
		}
	}
	if len(fields) > 0 {
		r.body, err = json.Marshal(fields)
	}
	r.method, r.path, _ = strings.Cut(route, " ")
	r.path = call.fill(r.path)
	return err
}

func (call *invocation) fill(path string) string {
	var parts []string
	for part := range strings.SplitSeq(path, "/") {
		if part == "{}" {
			if part = call.subject; part == "" {
				continue
			}
		} else if strings.HasPrefix(part, "{") {
			value, given := call.values[strings.Trim(part, "{}")]
			if !given {
				continue
			}
			name := textOf(value)
			if part == "{subscription}" && !strings.Contains(path, "/permissions/") { // Servers unescape it twice, but not in grants.
				name = strings.ReplaceAll(url.QueryEscape(name), "+", "%20")
			}
			part = url.PathEscape(name)
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, "/")
}

// on says whether a switch is on.
func (call *invocation) on(key string) bool { return string(call.values[key]) == "true" }

// sendAndPrint prints null for a read that finds nothing set, and nothing for a write that answers nothing.
func (call *invocation) sendAndPrint() error {
	answer, err := call.send(call.ctx, call.request)
	switch {
	case err != nil:
		return err
	case len(answer.body) > 0 && strings.HasPrefix(answer.header.Get("Content-Type"), "application/json") && json.Valid(answer.body):
		return call.print(answer.body)
	case len(answer.body) > 0: // Such as the ok of a health check.
		return printValue(call, string(answer.body))
	case call.request.method == http.MethodGet && answer.status == http.StatusOK: // A property may be empty.
		return printValue(call, "")
	case call.request.method == http.MethodGet:
		_, err = fmt.Fprintln(call.out, "null")
	}
	return err
}
