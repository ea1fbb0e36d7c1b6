package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set when a package is built. "go install" leaves it to the build's own record.
var version string

func release() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}

func versionLine() string {
	return fmt.Sprintf("nodepower %s (%s, %s/%s)\n", release(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Show the release",
		Args:  cobra.NoArgs,
		RunE: a.runs(func(*cobra.Command, []string) error {
			a.answer.Text, a.answer.Fields = versionLine(), map[string]any{"release": release()}
			return nil
		}),
	}
}
