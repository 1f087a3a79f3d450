// Command geminga is the one binary: the server, its command-line clients and the simulator.
// Results go to standard output and logs to standard error. It exits 0 on success, 1 on failure and
// 2 on bad usage.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"geminga/cmd/geminga/admin"
	"geminga/cmd/geminga/text"
)

const (
	exitSuccess = 0
	exitFailure = 1
	exitUsage   = 2
)

func commands() []*cobra.Command {
	return []*cobra.Command{
		newStandaloneCommand(),
		newBrokerCommand(),
		newBookieCommand(),
		newInspectCommand(),
		admin.NewCommand(),
		newProduceCommand(),
		newConsumeCommand(),
		newPerfCommand(),
		newFunctionCommand(),
		newSourceCommand(),
		newSinkCommand(),
		newTokensCommand(),
		newSimCommand(),
		newCheckCommand(),
		newVersionCommand(),
		newVerifyCommand(),
	}
}

func main() { os.Exit(run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }

// usageError is a mistake in the command line, as opposed to a failure to carry it out.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usageErrorf(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func run(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:           "geminga",
		Short:         "A messaging system that speaks Apache Pulsar's protocol, and the simulator that tests it",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(commands()...)
	root.SetArgs(admin.Respell(root, args)) // Never nil, which cobra takes to mean os.Args.
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	began := false
	noteBeginning(root, &began)

	command, err := root.ExecuteC()
	if err == nil {
		return exitSuccess
	}
	code, line := exitFailure, text.Printable(oneLine(err.Error()))
	if !began || errors.As(err, new(usageError)) {
		code, line = exitUsage, fmt.Sprintf("%s (see '%s --help')", line, command.CommandPath())
	}
	_, _ = fmt.Fprintln(stderr, "geminga:", line) // There is nowhere left to report a failure to.
	return code
}

// noteBeginning records when a command's own work starts. Cobra's errors have no type, but all that
// come before that point are about the command line.
func noteBeginning(command *cobra.Command, began *bool) {
	if work := command.RunE; work != nil {
		command.RunE = func(c *cobra.Command, args []string) error {
			*began = true
			return work(c, args)
		}
	}
	for _, child := range command.Commands() {
		noteBeginning(child, began)
	}
}

func oneLine(message string) string {
	lines := strings.FieldsFunc(message, func(r rune) bool { return r == '\n' || r == '\r' })
	for i, line := range lines {
		lines[i] = strings.TrimSpace(line)
	}
	return strings.Join(lines, " ")
}

func isTerminal(output io.Writer) bool {
	file, isFile := output.(*os.File)
	if !isFile {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}
