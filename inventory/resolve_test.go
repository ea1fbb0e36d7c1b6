package inventory

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

var errClusterDown = errors.New("connection refused")

func fakeSecrets(_ context.Context, s Secret) (map[string][]byte, error) {
	switch s {
	case Secret{"default", "ns", "whole"}:
		return map[string][]byte{"username": []byte("root\n"), "password": []byte("hunter2\n")}, nil
	case Secret{"default", "ns", "no-user"}:
		return map[string][]byte{"password": []byte("hunter2")}, nil
	case Secret{"default", "ns", "no-password"}:
		return map[string][]byte{"username": []byte("root")}, nil
	case Secret{"default", "ns", "down"}:
		return nil, errClusterDown
	}
	return nil, fmt.Errorf("no such Secret: %w", fs.ErrNotExist)
}

// credentialsBeside loads an inventory that has the file "pw" next to it.
func credentialsBeside(t *testing.T, inventory, pw string) *Credentials {
	t.Helper()
	dir := t.TempDir()
	write(t, dir, "pw", pw)
	inv, err := Load(write(t, dir, "i.yaml", inventory))
	if err != nil {
		t.Fatal(err)
	}
	return inv.Hosts[0].BMC.Credentials
}

func TestPasswordsAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	const want = " pä$$ word "
	for _, saved := range []string{
		want, want + "\n", want + "\r\n\r\n", "\ufeff" + want + "\r\n",
		utf16(t, unicode.LittleEndian, want+"\r\n"), utf16(t, unicode.BigEndian, want),
	} {
		for _, source := range []string{"{file: pw}", "{command: [cat, pw]}"} {
			user, got, err := credentialsBeside(t, withPassword(source), saved).Resolve(t.Context(), nil)
			if user != "u" || got != want || err != nil {
				t.Errorf("%s with %q: got %q, %q, %v", source, saved, user, got, err)
			}
		}
	}
}

func TestResolve(t *testing.T) {
	t.Setenv("TEST_BMC_PASSWORD", "hunter2")
	for inventory, want := range map[string]string{
		withPassword("{env: TEST_BMC_PASSWORD}"):      "u hunter2",
		withPassword("{command: [echo, '$HOME; *']}"): "u $HOME; *",
		withPassword("{secret: ns/whole}"):            "u hunter2",
		withPassword("{secret: ns/no-user}"):          "u hunter2",
		withLogin("password: {secret: ns/whole}"):     "root hunter2",
	} {
		user, password, err := credentialsBeside(t, inventory, "").Resolve(t.Context(), fakeSecrets)
		if user+" "+password != want || err != nil {
			t.Errorf("got %q, %q, %v; want %q", user, password, err, want)
		}
	}
}

func TestMissingCredentials(t *testing.T) {
	t.Setenv("TEST_BMC_EMPTY", "")
	for _, tc := range []struct{ inventory, pw, says string }{
		{withPassword("{env: TEST_BMC_UNSET}"), "", "TEST_BMC_UNSET is not set"},
		{withPassword("{env: TEST_BMC_EMPTY}"), "", "is empty"},
		{withPassword("{file: absent}"), "", "no such file"},
		{withPassword("{file: .}"), "", "directory"},
		{withPassword("{file: pw}"), "\r\n", "is empty"},
		{withPassword("{file: pw}"), "hunter2\nuser: root\n", "more than one line"},
		{withPassword("{file: pw}"), "h\x00u\x00", "not UTF-8"},
		{withPassword("{file: pw}"), strings.Repeat("hunter2", 10_000), "too large"},
		{withPassword("{command: [sh, -c, 'echo hunter2; echo hunter2 >&2; exit 3']}"), "", "exit status 3"},
		{withPassword("{command: [true]}"), "", "is empty"},
		{withPassword("{command: [yes, hunter2]}"), "", "more than 64 KiB"},
		{withPassword("{command: [no-such-program, hunter2]}"), "", "not on PATH"},
		{withPassword("{command: [./pw]}"), "", "permission denied"},
		{withPassword("{secret: ns/absent}"), "", "does not exist"},
		{withPassword("{secret: ns/no-password}"), "", `no key "password"`},
		{withLogin("password: {secret: ns/no-user}"), "", `no key "username"`},
	} {
		_, password, err := credentialsBeside(t, tc.inventory, tc.pw).Resolve(t.Context(), fakeSecrets)
		if _, ok := errors.AsType[*Error](err); !ok || password != "" {
			t.Errorf("%s: got %v, want an *Error", tc.says, err)
		} else if text := err.Error(); !strings.Contains(text, "i.yaml:4: ") || !strings.Contains(text, tc.says) || strings.Contains(text, "hunter2") {
			t.Errorf("got %q, want line 4, %q and no password", text, tc.says)
		}
	}
}

func TestOtherFailuresAreNotTheInventorys(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for source, want := range map[string]error{"{secret: ns/down}": errClusterDown, "{command: [sleep, 600]}": context.Canceled} {
		_, _, err := credentialsBeside(t, withPassword(source), "").Resolve(ctx, fakeSecrets)
		if _, blamed := errors.AsType[*Error](err); blamed || !errors.Is(err, want) {
			t.Errorf("%s: got %v", source, err)
		}
	}
}

func TestCommandThatHangs(t *testing.T) {
	t.Parallel()
	_, err := credentialsBeside(t, withPassword("{command: [sleep, 600]}"), "").fromCommand(t.Context(), 50*time.Millisecond)
	if _, ok := errors.AsType[*Error](err); !ok || !strings.Contains(err.Error(), "did not finish") {
		t.Errorf("got %v", err)
	}
}
