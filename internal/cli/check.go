package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodepower/nodepower/internal/cluster"
	"github.com/nodepower/nodepower/internal/kube"
	"github.com/nodepower/nodepower/internal/plan"
	"github.com/nodepower/nodepower/internal/report"
	"github.com/nodepower/nodepower/internal/run"
)

func (a *app) checkCommand() *cobra.Command {
	var s selection
	var offline, surge bool
	cmd := &cobra.Command{
		Use:     "check [HOSTS]",
		Short:   "Test the inventory, BMC logins, identities and RBAC, changing nothing",
		GroupID: "read",
		Long: `For each host: logs in to the BMC, shows its model, the System and the soft off that
would be sent, and whether it is proved to belong to the node. For each cluster:
lists the RBAC that is missing. It exits 1 if off could not work.

With -v the requests are traced without secrets, fit for a bug report.`,
		Example: `  nodepower check --offline
  nodepower check n1 -v`,
		RunE: a.runs(func(cmd *cobra.Command, args []string) error {
			if offline {
				return a.listHosts(s, args)
			}
			f, err := a.selectFleet(cmd.Context(), s, args)
			if err != nil {
				return err
			}
			a.inspect(cmd.Context(), f, report.Check, (*run.Runner).Check)
			return a.checkAccess(cmd.Context(), f, surge)
		}),
	}
	a.selectionFlags(cmd, &s)
	cmd.Flags().BoolVar(&offline, "offline", false, "check the file alone, and list its hosts")
	cmd.Flags().BoolVar(&surge, "surge", false, "also fail if the RBAC for --surge is missing")
	cmd.MarkFlagsMutuallyExclusive("offline", "surge")
	return cmd
}

func (a *app) listHosts(s selection, args []string) error {
	inv, err := a.load()
	if err != nil {
		return err
	}
	hosts, err := s.pick(inv, args)
	a.answer.View, a.answer.Hosts = report.Hosts, make([]run.Outcome, len(hosts))
	for i, h := range hosts {
		a.answer.Hosts[i] = run.Outcome{Result: plan.Unchanged, Facts: plan.Facts{Host: h}}
	}
	return err
}

// optional reports whether the main job works without a permission.
func optional(p kube.Permission) bool {
	return slices.Contains([]string{"events", "certificatesigningrequests", "baremetalhosts"}, p.Resource)
}

func (a *app) checkAccess(ctx context.Context, f *fleet, needSurge bool) error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(a.answer.Contexts)) {
		client := f.conns[name]().client
		missing, err := client.Missing(ctx, "nodepower.yaml")
		var forSurge []kube.Permission
		if err == nil {
			forSurge, err = client.Missing(ctx, "surge.yaml")
		}
		if errors.Is(err, cluster.ErrUnreachable) {
			// Each of its hosts has said so.
			continue
		} else if err != nil {
			errs = append(errs, fmt.Errorf("cluster %s: cannot test RBAC: %w", name, err))
			continue
		}

		access := report.Access{Cluster: name, Missing: []string{}, Optional: []string{}, Surge: []string{}}
		for _, p := range missing {
			if optional(p) {
				access.Optional = append(access.Optional, p.String())
			} else {
				access.Missing = append(access.Missing, p.String())
			}
		}
		for _, p := range forSurge {
			access.Surge = append(access.Surge, p.String())
		}
		a.answer.Access = append(a.answer.Access, access)
		if len(access.Missing) > 0 {
			errs = append(errs, fmt.Errorf("cluster %s: this account may not %s; configs/rbac/nodepower.yaml grants that", name, strings.Join(access.Missing, ", ")))
		}
		if needSurge && len(access.Surge) > 0 {
			errs = append(errs, fmt.Errorf("cluster %s: this account may not %s; configs/rbac/surge.yaml grants that", name, strings.Join(access.Surge, ", ")))
		}
	}
	return errors.Join(errs...)
}
