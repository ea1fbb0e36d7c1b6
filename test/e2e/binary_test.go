package e2e

import (
	"debug/elf"
	"os/exec"
	"runtime"
	"testing"

	"github.com/nodepower/nodepower/internal/lab/labtest"
	"github.com/nodepower/nodepower/internal/testenv"
)

func TestBinaryIsStatic(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has static binaries")
	}
	file, err := elf.Open(labtest.Binary(t))
	must(t, err)
	defer file.Close()
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP || segment.Type == elf.PT_DYNAMIC {
			t.Errorf("the binary has a %v segment", segment.Type)
		}
	}
}

func TestBinaryLinksNothingOfTheLab(t *testing.T) {
	t.Parallel()
	list := exec.CommandContext(t.Context(), "go", "list", "-deps", "./cmd/nodepower")
	list.Dir = testenv.Root(t)
	packages, err := list.Output()
	must(t, err)
	wantAll(t, string(packages), "nodepower/internal/cli\n")
	wantNone(t, string(packages), "nodepower/internal/lab", "nodepower/internal/testenv")
}

func TestVersionNeedsNoInventory(t *testing.T) {
	t.Parallel()
	version := exec.CommandContext(t.Context(), labtest.Binary(t), "version")
	version.Env = []string{}
	said, err := version.Output()
	must(t, err)
	wantAll(t, string(said), "nodepower ")
}
