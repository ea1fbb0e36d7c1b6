package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

const maxHosts = 200

func upCommand() *cobra.Command {
	var (
		controlPlanes, workers uint
		dir                    string
		faults                 []string
	)
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Run a lab until Ctrl-C, and print how to use it",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if total := controlPlanes + workers; total == 0 || max(total, controlPlanes, workers) > maxHosts {
				return fmt.Errorf("--control-planes and --workers must add up to between 1 and %d", maxHosts)
			}
			specs := hosts(int(controlPlanes), int(workers))
			for _, fault := range faults {
				if err := addFault(specs, fault); err != nil {
					return err
				}
			}
			return withSite(cmd.Context(), dir, specs, logTo(cmd.ErrOrStderr()), func(s site) error {
				if err := s.writeEnv(); err != nil {
					return err
				}
				s.printUsage(cmd.OutOrStdout())
				<-cmd.Context().Done()
				return nil
			})
		},
	}
	cmd.Flags().UintVar(&controlPlanes, "control-planes", 3, "number of control-plane hosts; the API server runs while most of them do")
	cmd.Flags().UintVar(&workers, "workers", 3, "number of workers")
	cmd.Flags().StringVar(&dir, "dir", "", "new or empty `folder` for the inventory and kubeconfigs (default: a temporary one)")
	cmd.Flags().StringArrayVar(&faults, "fault", nil, "give a host a fault, as `host=name`; may be repeated")
	return cmd
}

// writeEnv writes a file for a shell to source. Its PATH has kubectl, and any
// nodepower that lies beside this program.
func (s site) writeEnv() error {
	self, err := os.Executable()
	var script strings.Builder
	for _, pair := range s.environ() {
		name, value, _ := strings.Cut(pair, "=")
		fmt.Fprintf(&script, "export %s=%s\n", name, quote(value))
	}
	fmt.Fprintf(&script, "export PATH=%s:%s:\"$PATH\"\n", quote(filepath.Dir(s.KubectlPath())), quote(filepath.Dir(self)))
	return errors.Join(err, os.WriteFile(s.path("env"), []byte(script.String()), 0o600))
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

func (s site) printUsage(w io.Writer) {
	var text strings.Builder
	text.WriteString("\nThe lab is up:\n\n")
	machines := s.Machines()
	for _, m := range machines {
		fmt.Fprintf(&text, "  %-5s %s\n", m.Name, m.BMC.Address())
	}
	fmt.Fprintf(&text, `
Paste into another terminal:

  . %s
  kubectl get pods -o wide
  nodepower status
  nodepower off %[2]s
  nodepower on %[2]s

Ctrl-C here stops the lab.

`, quote(s.path("env")), machines[len(machines)-1].Name)
	fmt.Fprint(w, text.String())
}
