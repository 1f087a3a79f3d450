package main

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"geminga/cmd/architecture/surface"
)

func TestTheSurfaceIsKept(t *testing.T) {
	root := &cobra.Command{Use: "geminga"}
	root.AddCommand(commands()...)
	surface.Pin(t, "commands", spellingsOf(root))
}

// spellingsOf lists an inherited flag once, at the command that declares it.
func spellingsOf(command *cobra.Command) []string {
	path := command.CommandPath()
	lines := []string{path}
	for _, alias := range command.Aliases {
		lines = append(lines, path+", also "+alias)
	}
	command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		name := path + " --" + flag.Name
		lines = append(lines, name+" "+flag.Value.Type())
		if flag.Shorthand != "" {
			lines = append(lines, name+", also -"+flag.Shorthand)
		}
		// A number may be tuned, or follow the machine.
		if kind := flag.Value.Type(); kind == "string" && flag.DefValue != "" || flag.DefValue == "true" {
			lines = append(lines, name+", by default "+flag.DefValue)
		}
	})
	for _, spelling := range slices.Sorted(maps.Keys(command.Annotations)) { // See admin.Respell.
		if strings.HasPrefix(spelling, "-") {
			lines = append(lines, path+" "+command.Annotations[spelling]+", also "+spelling)
		}
	}
	for _, child := range command.Commands() {
		lines = append(lines, spellingsOf(child)...)
	}
	return lines
}
