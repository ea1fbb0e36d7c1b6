package cli

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodepower/nodepower/inventory"
)

// selection is the part of a command line that picks hosts.
type selection struct {
	selectors []string
	exclude   []string
	all       bool
}

func (a *app) selectionFlags(cmd *cobra.Command, s *selection) {
	flags := cmd.Flags()
	flags.StringArrayVarP(&s.selectors, "selector", "l", nil, "hosts whose inventory labels match this `selector`, such as rack=r1")
	flags.StringArrayVarP(&s.exclude, "exclude", "x", nil, "leave out these `hosts`")
	flags.BoolVar(&s.all, "all", false, "every host in the inventory")
	cmd.ValidArgsFunction = a.completing(hostNames)
	_ = cmd.RegisterFlagCompletionFunc("exclude", a.completing(hostNames))
	_ = cmd.RegisterFlagCompletionFunc("selector", a.completing(labelPairs))
}

func (s selection) empty(names []string) bool { return len(names)+len(s.selectors) == 0 && !s.all }

// pick returns the selected hosts, which are all of them where nothing selects.
func (s selection) pick(inv *inventory.Inventory, names []string) ([]inventory.Host, error) {
	hosts, err := inv.Select(inventory.Query{
		Names: names, Selector: strings.Join(s.selectors, ","), Exclude: s.exclude, All: s.all || s.empty(names),
	})
	if err != nil {
		return nil, usageError{err}
	}
	return hosts, nil
}

// load reads the inventory. It never looks in the current folder: an inventory runs commands.
func (a *app) load() (*inventory.Inventory, error) {
	path := cmp.Or(a.inventoryPath, os.Getenv("NODEPOWER_INVENTORY"))
	if path == "" {
		var err error
		if path, err = findInventory(); err != nil {
			return nil, err
		}
	}
	inv, err := inventory.Load(path)
	if err != nil {
		return nil, usageError{err}
	}
	if a.kubeconfig+a.context != "" && !inv.Clusters["default"].Implicit {
		return nil, usagef("--kubeconfig and --context are for an inventory with no clusters, and %s has them; set the keys there", path)
	}
	return inv, nil
}

func findInventory() (string, error) {
	folders := []string{"/etc"}
	if config, err := os.UserConfigDir(); err == nil && filepath.IsAbs(config) {
		folders = []string{config, "/etc"}
	}
	var tried []string
	for _, folder := range folders {
		path := filepath.Join(folder, "nodepower", "inventory.yaml")
		if _, err := os.Stat(path); !os.IsNotExist(err) {
			return path, nil
		}
		tried = append(tried, path)
	}
	hint := "`nodepower import --help` shows how to make one from what you have"
	if _, err := os.Stat("inventory.yaml"); err == nil {
		hint = "one in the current folder is read only when named, as it can run commands: add -i inventory.yaml"
	}
	return "", usagef("no inventory: name one with -i or NODEPOWER_INVENTORY, or put it at %s\n%s", strings.Join(tried, " or "), hint)
}

// state returns the state folder, which need not exist.
func (a *app) state() (string, error) {
	if dir := cmp.Or(a.stateDir, os.Getenv("NODEPOWER_STATE_DIR")); dir != "" {
		return dir, nil
	}
	if base := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(base) {
		return filepath.Join(base, "nodepower"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", usagef("no state folder, as %w; name one with --state-dir or NODEPOWER_STATE_DIR", err)
	}
	return filepath.Join(home, ".local", "state", "nodepower"), nil
}
