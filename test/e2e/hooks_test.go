package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/lab"
	"github.com/nodepower/nodepower/internal/lab/labtest"
)

// logStage is a hook command that adds "name:stage" to what site.stages returns.
func logStage(name string) string {
	return fmt.Sprintf(`[sh, -c, 'echo "%s:$NODEPOWER_STAGE" >> stages']`, name)
}

func (s *site) stages() []string { return strings.Fields(s.read("stages")) }

// everyStage is a hook entry that runs one command at all stages.
func everyStage(name, command string) string {
	return fmt.Sprintf(`{name: %s, check: %[2]s, preOff: %[2]s, postOff: %[2]s, preOn: %[2]s, postOn: %[2]s, undo: %[2]s}`, name, command)
}

func TestHookStagesRunInOrderAndBack(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{Labels: map[string]string{"role": "storage"}})
	s.Configure(fmt.Sprintf(`hooks: [%s, %s, {name: other, selector: role=gpu, preOff: ["false"]}]`,
		everyStage("a", logStage("a")), everyStage("b", logStage("b"))))

	s.run("off", n1.Name, "--yes").Want(0)
	s.run("on", n1.Name, "--yes").Want(0)
	wantEqual(t, "stages", s.stages(), strings.Fields(
		"a:check b:check a:preOff b:preOff a:postOff b:postOff b:preOn a:preOn b:postOn a:postOn"))
}

func TestHookVariables(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{Node: "hook-variables.example.net", Labels: map[string]string{"example.net/rack": "r1"}})
	s.Configure(`hooks: [{name: show, preOff: [sh, -c, 'env > seen; echo "ARGS=$*" >> seen', sh, "{name}", "node/{node}"]}]`)
	const reason = `Zoë's "fan"; $(touch ran) {name}`

	s.run("off", n1.Node, "--yes", "--reason", reason).Want(0)
	wantAll(t, s.read("seen"), "NODEPOWER_HOST="+n1.Name+"\n", "NODEPOWER_NODE="+n1.Node+"\n", "NODEPOWER_STAGE=preOff\n",
		"NODEPOWER_ACTION=off\n", "NODEPOWER_REASON="+reason+"\n", "NODEPOWER_LABEL_EXAMPLE_NET_RACK=r1\n",
		"ARGS="+n1.Name+" node/"+n1.Node+"\n")
	s.run("status").Want(0, reason)
}

func TestHookAfterTheDrainSeesAnEmptyNode(t *testing.T) {
	t.Parallel()
	s, n1 := pair(t, lab.IPMI)
	s.Deployment(labtest.Workload{Name: "web", On: n1})
	listPods := func(file string) string {
		return fmt.Sprintf(`[sh, -c, '"$@" > %s', sh, %q, --kubeconfig, %q, get, pods, -n, %s, -o, name, "--field-selector=spec.nodeName={node}"]`,
			file, s.Lab.KubectlPath(), s.Kubeconfig, s.Namespace)
	}
	s.Configure(fmt.Sprintf(`hooks: [{name: before, preOff: %s}, {builtin: drain}, {name: after, preOff: %s}]`, listPods("before"), listPods("after")))
	s.write("after", "the hook did not run")

	s.run("drain", n1.Name, "--yes").Want(0)
	wantAll(t, s.read("before"), "pod/web-")
	wantEqual(t, "pods after the drain", s.read("after"), "")
}

func TestHookFailures(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		keys, result, text string
		exit               int
		actions            []bmc.Action
	}{
		"a check refuses":       {`check: [sh, -c, "echo not today; exit 1"]`, "refused", "not today", 3, nil},
		"a timeout fails":       {`preOff: [sleep, "600"], timeout: 200ms`, "failed", "hook-timeout", 1, nil},
		"an optional one warns": {`preOff: [sh, -c, "echo no pager; exit 1"], optional: true`, "done", "no pager", 0, []bmc.Action{bmc.SoftOff}},
		"a gate is retried":     {`preOff: [sh, -c, "test -e tried || ! touch tried"], retry: 10ms`, "done", "gate", 0, []bmc.Action{bmc.SoftOff}},
		"postOff is reported":   {`postOff: [sh, -c, "echo no ticket; exit 1"]`, "failed", "no ticket", 1, []bmc.Action{bmc.SoftOff}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, n1 := single(t, lab.Spec{})
			s.Configure(`hooks: [{name: gate, ` + c.keys + `}]`)
			wantAsBefore := s.remember(n1)

			wantResult(t, s.do("off", n1.Name).Want(c.exit, c.text), n1, c.result, "")
			wantActions(t, n1, c.actions...)
			if c.actions == nil {
				wantAsBefore()
			}
		})
	}
}

func TestFailedPostOnIsFinishedByAnotherOn(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{})
	s.Configure(`hooks: [{name: gate, postOn: [test, -e, healthy]}]`)
	wantAsBefore := s.remember(n1)

	s.run("off", n1.Name, "--yes").Want(0)
	s.run("on", n1.Name, "--yes").Want(1, "gate", "nodepower on "+n1.Name)
	s.write("healthy", "")
	wantResult(t, s.do("on", n1.Name).Want(0), n1, "done", "on")
	wantActions(t, n1, bmc.SoftOff, bmc.PowerOn)
	wantAsBefore()
}

func TestFailedPostOffIsFinishedByAnotherOff(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{})
	s.Configure(`hooks: [{name: ticket, postOff: [sh, -c, "test -e reachable && echo opened > ticket"]}]`)

	s.run("off", n1.Name, "--yes").Want(1, "ticket", "again")
	s.write("reachable", "")
	s.run("off", n1.Name, "--yes").Want(0)
	wantEqual(t, "the hook's work", s.read("ticket"), "opened\n")
	wantActions(t, n1, bmc.SoftOff)
}

func TestFailedPreOnLeavesTheHostOff(t *testing.T) {
	t.Parallel()
	s, n1, _ := down(t, lab.Spec{})
	s.Configure(`hooks: [{name: cooling, preOn: ["false"]}]`)
	wantResult(t, s.do("on", n1.Name).Want(1, "cooling"), n1, "failed", "off")
	wantActions(t, n1, bmc.SoftOff)
}

func TestOnRunsPreOnBeforeItNeedsTheBMC(t *testing.T) {
	t.Parallel()
	s, n1, wantAsBefore := down(t, lab.Spec{})
	s.Configure(`hooks: [{name: outlet, preOn: ` + logStage("outlet") + `}]`)
	n1.BMC.Silence()

	on := s.begin("on", n1.Name, "--bmc-timeout", "1s")
	on.Until("the hook has run", func() bool { return len(s.stages()) > 0 })
	n1.BMC.Heal()
	s.wait(on).Want(0)
	wantAsBefore()
}
