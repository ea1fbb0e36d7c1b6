package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/nodepower/nodepower/internal/journal"
	"github.com/nodepower/nodepower/internal/phrase"
	"github.com/nodepower/nodepower/internal/report"
	"github.com/nodepower/nodepower/internal/run"
)

func (a *app) historyCommand() *cobra.Command {
	var s selection
	var last uint
	cmd := &cobra.Command{
		Use:     "history [HOSTS]",
		Short:   "Show what was done from this state folder",
		GroupID: "read",
		Long: `Shows the journal, oldest first. A host that reads "started" belongs to a command
that is still running, or that was killed. What was done from other machines is in
their journals, and for a while in the nodes' Events.`,
		Example: `  nodepower history n1 --last 10`,
		RunE: a.runs(func(cmd *cobra.Command, args []string) error {
			wanted, err := a.historyFilter(s, args)
			if err != nil {
				return err
			}
			dir, err := a.state()
			if err != nil {
				return err
			}
			entries, skipped, err := journal.Read(cmd.Context(), dir)
			if skipped > 0 {
				a.emit(run.Event{Kind: run.Warned, Text: "passed over " + phrase.Count(skipped, "line") + " of the journal, damaged or of a newer format"})
			}
			entries = slices.DeleteFunc(withoutEnded(entries), func(e journal.Entry) bool { return !wanted(e.Host) })
			if last > 0 && uint(len(entries)) > last {
				entries = entries[uint(len(entries))-last:]
			}
			a.answer.View, a.answer.Entries = report.History, entries
			return err
		}),
	}
	a.selectionFlags(cmd, &s)
	cmd.Flags().UintVar(&last, "last", 0, "show only this many `entries`")
	return cmd
}

// historyFilter needs the inventory only where hosts are selected.
func (a *app) historyFilter(s selection, args []string) (func(host string) bool, error) {
	if s.empty(args) && len(s.exclude) == 0 {
		return func(string) bool { return true }, nil
	}
	inv, err := a.load()
	if err != nil {
		return nil, err
	}
	hosts, err := s.pick(inv, args)
	wanted := map[string]bool{}
	for _, h := range hosts {
		wanted[h.Name] = true
	}
	return func(host string) bool { return wanted[host] }, err
}

// withoutEnded drops the start of each host whose end is there too.
func withoutEnded(entries []journal.Entry) []journal.Entry {
	type key struct{ run, host string }
	ended := map[key]bool{}
	for _, e := range entries {
		if e.Result != started {
			ended[key{e.Run, e.Host}] = true
		}
	}
	return slices.DeleteFunc(entries, func(e journal.Entry) bool { return e.Result == started && ended[key{e.Run, e.Host}] })
}
