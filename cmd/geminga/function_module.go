package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"geminga/cmd/geminga/access"
	"geminga/impl/env"
	"geminga/impl/function"
	"geminga/impl/wasm"
)

type wasmFlags struct {
	functionFlags
	adminURL  string
	timeLimit time.Duration
	memoryMiB int
}

func newWasmCommand() *cobra.Command {
	var flags wasmFlags
	command := &cobra.Command{
		Use:   "wasm FILE --name NAME --input TOPIC --output TOPIC",
		Short: "Run your own code, as a WebAssembly module",
		Long: "Hand each message to a WebAssembly module, which has no access to files or the network. If it keeps\n" +
			"state, the compacted topic INPUT-NAME-state is set up for that through the admin API.",
		Example: "  geminga function run wasm spending.wasm --name spending --input payments --output totals",
		Args:    cobra.ExactArgs(1),
		RunE:    func(command *cobra.Command, args []string) error { return flags.runModule(command, args[0]) },
	}
	flags.register(command)
	set := command.Flags()
	set.IntVar(&flags.config.Attempts, "attempts", function.DefaultAttempts, "try a message `COUNT` times before it becomes a dead letter")
	set.DurationVar(&flags.timeLimit, "time-limit", 5*time.Second, "how long one attempt may take")
	set.IntVar(&flags.memoryMiB, "memory-limit-mib", 128, "`MIB` of memory for each copy of the module; there is up to one for each core")
	set.StringVar(&flags.adminURL, "admin-url", "", "`URL` of the admin API for a module with state, or none if its state topics are set up; also $"+access.AdminURLVariable)
	return command
}

func (f *wasmFlags) runModule(command *cobra.Command, path string) error {
	if f.config.Attempts < 1 || f.timeLimit <= 0 || f.memoryMiB < 1 || f.memoryMiB > wasm.MemoryBytesMax>>20 {
		return usageErrorf("--attempts and --time-limit must be positive, and --memory-limit-mib from 1 to %d", wasm.MemoryBytesMax>>20)
	}
	process, err := f.start(command)
	if err != nil {
		return err
	}
	defer process.runner.Stop()
	code, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	// It is not closed: a call that the instance has given up may run until the process ends.
	module, err := wasm.Load(command.Context(), code, wasm.Limits{Time: f.timeLimit, MemoryBytes: int64(f.memoryMiB) << 20}, process.world.Log)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if f.config.Stateful = module.Stateful(); f.config.Stateful {
		if err := f.provideState(command.Context(), process); err != nil {
			return err
		}
	}
	return process.run(command.Context(), f.config, func(t *env.Task, call *function.Call) error {
		// Off the loop, which must go on answering brokers however long the module takes.
		return env.AwaitDone(t, func(done func(error)) {
			go func() {
				err := module.Process(context.Background(), call.Message, call)
				process.runner.Post(func(*env.Env) { done(err) })
			}()
		})
	})
}
