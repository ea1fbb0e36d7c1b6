package importer

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// login is a BMC's account. Hosts with equal logins share credentials.
type login struct {
	username string
	// secret is namespace/name.
	secret string
	// env is a variable that the input itself names.
	env string
	// password only tells one password from another, and is never written.
	password string
}

const (
	defaultName     = "default"
	defaultVariable = "BMC_PASSWORD"
)

// credentials is an entry of the inventory's credentials.
type credentials struct {
	name, username, secret, env string
	hosts                       []string
}

type logins struct {
	list []*credentials
	of   map[login]*credentials
}

// nameLogins calls the commonest login "default", and the others after their
// Secret or their first host. Equal passwords get one variable.
func nameLogins(hosts []*host) logins {
	l := logins{of: map[login]*credentials{}}
	var order []login
	variables := uniqueNames{}
	commonest := hosts[0].login
	for _, h := range hosts {
		if l.of[h.login] == nil {
			l.of[h.login] = &credentials{username: h.login.username, secret: h.login.secret, env: h.login.env}
			order = append(order, h.login)
			variables[h.login.env] = 1
		}
		c := l.of[h.login]
		if c.hosts = append(c.hosts, h.name); len(c.hosts) > len(l.of[commonest].hosts) {
			commonest = h.login
		}
	}

	names, byPassword := uniqueNames{defaultName: 1}, map[string]string{}
	enter := func(key login, name, variable string) {
		c := l.of[key]
		c.name = name
		if c.secret == "" && c.env == "" {
			// Logins with no password in the input may well have different ones.
			same := cmp.Or(key.password, "\x00"+key.username)
			if byPassword[same] == "" {
				byPassword[same] = variables.take(variable, "_")
			}
			c.env = byPassword[same]
		}
		l.list = append(l.list, c)
	}
	if len(order) == 1 || len(l.of[commonest].hosts) > 1 {
		enter(commonest, defaultName, defaultVariable)
	}
	for _, key := range order {
		if c := l.of[key]; c.name == "" {
			_, secret, _ := strings.Cut(c.secret, "/")
			suffix := strings.NewReplacer(".", "_", "-", "_").Replace(strings.ToUpper(c.hosts[0]))
			enter(key, names.take(cmp.Or(secret, c.hosts[0]), "-"), defaultVariable+"_"+suffix)
		}
	}
	return l
}

// uniqueNames counts how often each name was asked for.
type uniqueNames map[string]int

func (u uniqueNames) take(want, separator string) string {
	name := want
	for u[name] > 0 {
		u[want]++
		name = want + separator + strconv.Itoa(u[want])
	}
	u[name] = 1
	return name
}

// notes say which variables to set.
func (l logins) notes() []string {
	const shown = 10
	var order, notes []string
	hosts := map[string][]string{}
	for _, c := range l.list {
		if c.env == "" {
			continue
		}
		if hosts[c.env] == nil {
			order = append(order, c.env)
		}
		hosts[c.env] = append(hosts[c.env], c.hosts...)
	}
	for _, variable := range order[:min(len(order), shown)] {
		notes = append(notes, fmt.Sprintf("Set %s to the BMC password of %s.", variable, some(hosts[variable])))
	}
	if len(order) > shown {
		notes = append(notes, fmt.Sprintf("Set the other variables under credentials too: there are %d in all, each named after its first host.", len(order)))
	}
	return notes
}
