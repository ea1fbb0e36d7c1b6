package cli

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodepower/nodepower/inventory"
)

func complete(cmd *cobra.Command, flag string, words ...string) {
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
}

// completing offers words from the inventory. Loading one runs no command and
// contacts nothing.
func (a *app) completing(words func(*inventory.Inventory) []string) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		inv, err := a.load()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		before := typed[:strings.LastIndexByte(typed, ',')+1]
		var offers []string
		for _, word := range slices.Compact(slices.Sorted(slices.Values(words(inv)))) {
			if strings.HasPrefix(before+word, typed) && !slices.Contains(args, word) {
				offers = append(offers, before+word)
			}
		}
		return offers, cobra.ShellCompDirectiveNoFileComp
	}
}

func hostNames(inv *inventory.Inventory) []string { return names(inv.Hosts) }

func names(hosts []inventory.Host) []string {
	all := make([]string, len(hosts))
	for i, h := range hosts {
		all[i] = h.Name
	}
	return all
}

func labelPairs(inv *inventory.Inventory) (pairs []string) {
	for _, h := range inv.Hosts {
		for key, value := range h.Labels {
			pairs = append(pairs, key+"="+value)
		}
	}
	return pairs
}

func labelKeys(inv *inventory.Inventory) (keys []string) {
	for _, h := range inv.Hosts {
		keys = slices.AppendSeq(keys, maps.Keys(h.Labels))
	}
	return keys
}

func clusterNames(inv *inventory.Inventory) []string { return slices.Sorted(maps.Keys(inv.Clusters)) }

func windowNames(inv *inventory.Inventory) []string { return slices.Sorted(maps.Keys(inv.Windows)) }
