package cli

import (
	"github.com/spf13/cobra"

	"github.com/nodepower/nodepower/internal/cluster"
)

func (a *app) fenceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fence HOSTS",
		Short: "Cut the power of a hung or dead node, and release its pods",
		Long: `Cuts the power at once, and only when the BMC reads Off taints the node
out-of-service and deletes its pods, so that they start elsewhere, StatefulSets too.

The BMC must be known to belong to the node. Windows, quorum, failing hooks and
other commands' locks do not stop it. "on" brings the host back.`,
		Example: `  nodepower fence n1 --reason "kernel hang"`,
	}
	c := a.changeHosts(cmd, cluster.ActionFence)
	c.allowFlag()
	c.powerTimeoutFlag()
	c.keepGoingFlag()
	return cmd
}
