package lab

import (
	"bytes"
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// Version is the release of Kubernetes that controlplane.mod names.
const Version = "v1.37.2"

// The control plane is a module of its own, so that Kubernetes' dependencies
// stay out of nodepower's.
var (
	//go:embed controlplane.mod
	goMod []byte
	//go:embed controlplane.sum
	goSum []byte
)

// Build returns the folder that holds etcd, kube-apiserver,
// kube-controller-manager, kube-scheduler and kubectl. If the user's cache does
// not have them yet, it says so through log and builds them, which takes minutes.
func Build(ctx context.Context, log func(string)) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(goMod)
	bin := filepath.Join(cache, "nodepower-lab", fmt.Sprintf("%s-%x", Version, sum[:4]))
	if _, err := os.Stat(bin); err == nil {
		return bin, nil
	}
	log(fmt.Sprintf("building Kubernetes %s and etcd into %s; the first build takes minutes", Version, bin))
	if err := os.MkdirAll(filepath.Dir(bin), 0o755); err != nil {
		return "", err
	}
	lock := flock.New(bin + ".lock")
	if _, err := lock.TryLockContext(ctx, time.Second); err != nil {
		return "", err
	}
	defer lock.Close()
	if _, err := os.Stat(bin); err == nil {
		return bin, nil
	}
	return bin, compile(ctx, bin)
}

// compile builds beside bin and renames, so that bin is whole or absent.
func compile(ctx context.Context, bin string) error {
	work := bin + ".build"
	out := filepath.Join(work, "bin")
	defer os.RemoveAll(work)
	if err := errors.Join(
		os.RemoveAll(work),
		os.MkdirAll(out, 0o755),
		os.WriteFile(filepath.Join(work, "go.mod"), goMod, 0o644),
		os.WriteFile(filepath.Join(work, "go.sum"), goSum, 0o644),
	); err != nil {
		return err
	}
	parts := strings.Split(Version[1:], ".")
	ldflags := fmt.Sprintf("-s -w -X %[1]s.gitVersion=%s -X %[1]s.gitMajor=%[3]s -X %[1]s.gitMinor=%[4]s",
		"k8s.io/component-base/version", Version, parts[0], parts[1])
	var output bytes.Buffer
	cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-ldflags", ldflags, "-o", out+"/", "tool")
	cmd.Dir, cmd.Stdout, cmd.Stderr = work, &output, &output
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off", "GOTMPDIR="+work)
	cmd.Cancel = func() error { return killGroup(cmd.Process) }
	if err := Run(cmd); err != nil {
		return fmt.Errorf("building the control plane: %w\n%s", err, tail(output.Bytes()))
	}
	if err := os.Rename(filepath.Join(out, "server"), filepath.Join(out, "etcd")); err != nil {
		return err
	}
	return os.Rename(out, bin)
}

func tail(output []byte) []byte { return output[max(0, len(output)-2000):] }
