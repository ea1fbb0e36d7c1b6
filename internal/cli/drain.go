package cli

import (
	"github.com/spf13/cobra"

	"github.com/nodepower/nodepower/internal/cluster"
)

func (a *app) drainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:        "drain HOSTS",
		SuggestFor: []string{"cordon"},
		Short:      "Do all that off does before the power step",
		Long: `Checks every host, cordons them all, and runs the preOff hooks and the drain. The
power stays on. "on" puts the hosts back in service, and "off" goes on from here.`,
		Example: `  nodepower drain n1 --dry-run
  nodepower drain n1 --surge --reason "kernel tracing"`,
	}
	c := a.changeHosts(cmd, cluster.ActionDrain)
	c.allowFlag()
	c.drainFlags()
	c.skipDrainFlag()
	c.windowFlag()
	c.keepGoingFlag()
	c.keepCordonFlag("after a failed drain")
	return cmd
}
