package main

import (
	"github.com/spf13/cobra"

	"geminga/cmd/geminga/admin"
)

func newSourceCommand() *cobra.Command {
	command := admin.NewGroup("source", "Publish what another system holds")
	command.AddCommand(newSourceKafkaCommand(), newSourceCDCCommand())
	return command
}
