package e2e

import (
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/lab"
	"github.com/nodepower/nodepower/internal/lab/labtest"
)

// passwordSecret stores the BMCs' password where the shipped RBAC may read it, and returns namespace/name.
func (s *site) passwordSecret() string {
	s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: nodepower}, stringData: {password: %q}}`, s.Name, s.Lab.Password))
	return "nodepower/" + s.Name
}

func TestEachPasswordSourceWorksAndLeaksNothing(t *testing.T) {
	t.Parallel()
	for name, source := range map[string]func(*site) string{
		"env":     func(*site) string { return lab.PasswordEnv },
		"file":    func(s *site) string { return filepath.Base(s.write("password", s.Lab.Password+"\r\n")) },
		"command": func(s *site) string { return fmt.Sprintf("[cat, %q]", s.write("password", s.Lab.Password+"\n")) },
		"secret":  (*site).passwordSecret,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, labtest.Workers(2)...)
			s.Configure(`credentials: {default: {password: null}}`)
			s.Configure(fmt.Sprintf(`credentials: {default: {password: {%s: %s}}}`, name, source(s)))
			if name != "env" {
				s.Env = append(s.Env, lab.PasswordEnv+"=")
			}
			s.Configure(`hooks: [` + everyStage("spy", `[sh, -c, 'env; env >> seen; echo "$0 $*" >> seen']`) + `]`)

			var said strings.Builder
			for _, args := range [][]string{{"check"}, {"off", "--all", "--yes"}, {"status", "-o", "json"}, {"on", "--all", "--yes"}, {"history"}} {
				r := s.Run(append(args, "-v")...).Want(0)
				said.WriteString(r.Stdout + r.Stderr)
			}
			for _, m := range s.Hosts {
				wantActions(t, m, bmc.SoftOff, bmc.PowerOn)
				said.WriteString(m.Requests()[0].Record)
			}
			said.WriteString(s.read("seen") + s.stateFiles() + strings.Join(s.Proxy.Requests(), "\n"))
			wantAll(t, said.String(), "/redfish/v1", "NODEPOWER_STAGE=postOn")
			wantNoPassword(t, said.String(), s.Lab.Password)
			wantNone(t, said.String(), s.Lab.ProductToken)
		})
	}
}

func TestWrongPasswordIsTriedOnce(t *testing.T) {
	t.Parallel()
	labtest.EachProtocol(t, func(t *testing.T, protocol lab.Protocol) {
		const wrong = "last-years-pa55"
		s, n1 := single(t, lab.Spec{Protocol: protocol})
		s.Env = append(s.Env, lab.PasswordEnv+"="+wrong)

		for _, args := range [][]string{{"status"}, {"check"}, {"off", "--yes"}, {"on", "--yes"}, {"fence", "--yes"}} {
			before := n1.BMC.Logins()
			r := s.Run(append(args, n1.Name, "-v")...)
			if r.Code != 1 && r.Code != 3 {
				t.Errorf("%s: exit %d", args[0], r.Code)
			}
			wantEqual(t, "logins by "+args[0], n1.BMC.Logins()-before, 1)
			wantAll(t, r.Stdout+r.Stderr, "login")
			wantNoPassword(t, r.Stdout+r.Stderr+s.stateFiles(), wrong)
		}
		wantActions(t, n1)
	})
}

func TestMissingPasswordIsAnInventoryError(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{})
	for source, text := range map[string]string{
		`{env: NOT_SET}`:     "NOT_SET",
		`{file: not-a-file}`: "not-a-file",
		`{command: [sh, -c, "echo vault is sealed >&2; exit 1"]}`: "exit status 1",
		`{secret: nodepower/not-a-secret}`:                        "not-a-secret",
	} {
		s.Configure(`credentials: {default: {password: null}}`)
		s.Configure(`credentials: {default: {password: ` + source + `}}`)
		s.run("off", n1.Name, "--yes").Want(2, text, filepath.Base(s.Inventory)+":")
	}
	wantEqual(t, "logins", n1.BMC.Logins(), 0)
	s.wantOnlyReads()
}

func TestPasswordWrittenInTheInventoryIsNotEchoed(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{NoNode: true})
	s.ConfigureHost(n1, fmt.Sprintf(`bmc: {address: %q}`, strings.Replace(n1.BMC.Address(), "://", "://admin:"+s.Lab.Password+"@", 1)))
	s.Configure(fmt.Sprintf(`credentials: {default: {password: %q}}`, s.Lab.Password))
	r := s.run("status", "-v").Want(2)
	wantNoPassword(t, r.Stdout+r.Stderr, s.Lab.Password)
}

// stateFiles returns all that is in the state folder.
func (s *site) stateFiles() string {
	s.t.Helper()
	var all strings.Builder
	must(s.t, filepath.WalkDir(s.StateDir, func(file string, entry fs.DirEntry, err error) error {
		if os.IsNotExist(err) || err == nil && entry.IsDir() {
			return nil
		}
		content, err := os.ReadFile(file)
		all.Write(content)
		return err
	}))
	return all.String()
}

func wantNoPassword(t *testing.T, text, password string) {
	t.Helper()
	encode := func(text string) string { return base64.RawStdEncoding.EncodeToString([]byte(text)) }
	wantNone(t, text, password, encode(password), encode(lab.Username+":"+password), fmt.Sprintf("%x", password))
}
