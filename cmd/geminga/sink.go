package main

import (
	"github.com/spf13/cobra"

	"geminga/cmd/geminga/admin"
)

func newSinkCommand() *cobra.Command {
	command := admin.NewGroup("sink", "Apply a topic's messages to another system")
	command.AddCommand(newSinkSQLCommand())
	return command
}
