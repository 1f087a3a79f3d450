package main

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"geminga/cmd/geminga/text"
	"geminga/impl/inspect"
)

func newInspectCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "inspect DIR [LEDGER_DIR...]",
		Short: "Verify the data directory of a stopped standalone or bookie, and say what is in it",
		Long: "Verify the data directory of a stopped standalone or bookie, and say what is in it.\n\n" +
			"It checks every checksum, and that what a standalone's metadata names exists. It changes nothing.\n" +
			"It exits 1 if anything is damaged, or of a version that this build does not read.",
		Args: cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if slices.Contains(args, "") {
				return usageErrorf("a directory's name must not be empty")
			}
			report, err := inspect.Directory(command.Context(), args[0], args[1:]...)
			if err != nil {
				return err
			}
			if asJSON {
				err = printInspectionJSON(command.OutOrStdout(), report)
			} else {
				err = printInspection(command.OutOrStdout(), report)
			}
			if err != nil || report.OK {
				return err
			}
			return fmt.Errorf("problems: %d; the first: %s", len(report.Problems), describeProblem(report.Problems[0]))
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	return command
}

func printInspectionJSON(out io.Writer, report *inspect.Report) error {
	encoded, err := json.MarshalIndent(report, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(out, "%s\n", text.PrintableJSON(encoded))
	}
	return err
}
