package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set when a package is built. "go install" leaves it to the build's own record.
var version string

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Show the release",
		Args:  cobra.NoArgs,
		RunE: a.runs(func(*cobra.Command, []string) error {
			release := version
			if info, ok := debug.ReadBuildInfo(); ok {
				release = cmp.Or(release, info.Main.Version)
			}
			a.answer.Text = fmt.Sprintf("nodepower %s (%s, %s/%s)\n", release, runtime.Version(), runtime.GOOS, runtime.GOARCH)
			a.answer.Fields = map[string]any{"release": release}
			return nil
		}),
	}
}
