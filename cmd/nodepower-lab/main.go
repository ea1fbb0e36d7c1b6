// Command nodepower-lab runs a practice cluster with simulated machines, on
// which to try nodepower.
package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/nodepower/nodepower/internal/lab"
)

func main() {
	// With SIGPIPE caught, a reader that leaves stops the lab in good order.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	err := rootCommand().ExecuteContext(ctx)
	interrupted := ctx.Err() != nil
	stop()
	switch {
	case err != nil && interrupted:
		os.Exit(130)
	case err != nil:
		fmt.Fprintln(os.Stderr, "nodepower-lab:", err)
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:               "nodepower-lab",
		Short:             "A real Kubernetes control plane on loopback, with simulated machines and BMCs",
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(upCommand(), demoCommand(), &cobra.Command{
		Use:   "faults",
		Short: "List the faults that 'up --fault' can give a host",
		Args:  cobra.NoArgs,
		RunE:  listFaults,
	}, &cobra.Command{
		Use:   "build",
		Short: "Build the control plane if it is not in the cache, and print its folder",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			bin, err := lab.Build(cmd.Context(), logTo(cmd.ErrOrStderr()))
			if err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), bin)
			}
			return err
		},
	})
	return root
}

func listFaults(cmd *cobra.Command, _ []string) error {
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "FAULT\tHOSTS\tEFFECT")
	for _, fault := range machineFaults {
		fmt.Fprintf(table, "%s\tany\t%s\n", fault.name, fault.effect)
	}
	for _, protocol := range protocols {
		faults := lab.Faults(protocol)
		for _, name := range slices.Sorted(maps.Keys(faults)) {
			fmt.Fprintf(table, "%s\t%s\t%s\n", name, protocol, faults[name])
		}
	}
	return table.Flush()
}
