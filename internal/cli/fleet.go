package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"os"
	"os/user"
	"slices"
	"strconv"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/address"
	"github.com/nodepower/nodepower/internal/process"
	"github.com/nodepower/nodepower/internal/run"
	"github.com/nodepower/nodepower/inventory"
)

// fleet is the selected hosts, wired to their BMCs and sites.
type fleet struct {
	app       *app
	inventory *inventory.Inventory
	conns     connections
	logins    logins
	drivers   map[address.Protocol]bmc.Driver
	targets   []run.Target
	// unready is why some site is not set up. Only reading can go on without it.
	unready error
}

func (a *app) fleet(ctx context.Context, inv *inventory.Inventory, hosts []inventory.Host) (*fleet, error) {
	f := &fleet{app: a, inventory: inv, conns: a.connections(inv.Clusters), drivers: newDrivers()}
	var err error
	if f.logins, err = readLogins(ctx, hosts, f.conns); err != nil {
		return nil, err
	}
	var standalone *run.Site
	if slices.ContainsFunc(hosts, func(h inventory.Host) bool { return h.Cluster == "" }) {
		standalone, f.unready = a.standalone(hosts)
	}
	a.answer.Contexts = map[string]string{}
	for _, h := range hosts {
		site := standalone
		if h.Cluster != "" {
			conn := f.conns[h.Cluster]()
			site, f.unready = conn.site, cmp.Or(f.unready, conn.err)
			if conn.err == nil {
				a.answer.Contexts[h.Cluster] = conn.context
			}
		}
		f.targets = append(f.targets, run.Target{Host: h, Site: site, Open: f.opener(h)})
	}
	return f, nil
}

func caller() run.Caller {
	name := "uid " + strconv.Itoa(os.Getuid())
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	machine, _ := os.Hostname()
	return run.Caller{By: cmp.Or(os.Getenv("SUDO_USER"), name) + "@" + machine, Run: rand.Text()[:12], BootID: process.BootID(), Hostname: machine}
}
