package install

import (
	"context"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/cluster"
	"rove/internal/config"
	"rove/internal/node/console"
)

// fakeCommands makes these shell scripts the only programs. It returns a way to take the calls that they have had.
func fakeCommands(t *testing.T, scripts map[string]string) (calls func() string) {
	dir := t.TempDir()
	for name, script := range scripts {
		must(t, os.WriteFile(dir+"/"+name, []byte("#!/bin/sh\nlog="+dir+"/log\necho "+name+` "$@" >>$log`+"\n"+script), 0o700))
	}
	t.Setenv("PATH", dir)
	return func() string {
		text, _ := os.ReadFile(dir + "/log")
		_ = os.Remove(dir + "/log")
		return string(text)
	}
}

func TestUnitNamesItsSettings(t *testing.T) {
	main := t.TempDir() + "/100% mine.yaml"
	must(t, os.WriteFile(main, nil, 0o600))
	t.Setenv("HTTPS_PROXY", "http://proxy:3128")
	settings, err := config.Resolve(config.Sources{Role: cluster.Server, File: main, Flags: []config.Flag{{Name: "data-dir", Value: "/srv/my $disk"}}})
	must(t, err)
	all, err := systemd.files(settings, strings.NewReader("a program"))
	must(t, err)
	contents := map[string][]byte{}
	for _, f := range all {
		contents[f.path], err = io.ReadAll(f.content)
		must(t, err)
	}
	for path, want := range map[string][]string{
		unitFile:     {`/100%% mine.yaml"` + "\n", settingsKey + main + "\n"},
		DropIn(main): {"/srv/my $disk"},
		environFile:  {`HTTPS_PROXY="http://proxy:3128"`},
	} {
		if slices.ContainsFunc(want, func(part string) bool { return !strings.Contains(string(contents[path]), part) }) {
			t.Errorf("%s lacks one of %q", path, want)
		}
	}
	settings.DataDir = "/srv/a\nExecStartPre=b"
	if _, err := systemd.files(settings, nil); err == nil {
		t.Error("a path may add a line to the unit")
	}
}

func TestInitScriptKeepsAPathAsText(t *testing.T) {
	const main = "/etc/it's \"$HOME\" `id` $(id) *.yaml"
	script := string(openRC.define(localBinary, cluster.Agent, main)) + `eval "set -- $command $command_args"; printf '%s\n' "$@"`
	got, err := exec.CommandContext(t.Context(), "sh", "-c", script).CombinedOutput()
	if want := localBinary + "\nagent\n--config\n" + main + "\n"; err != nil || string(got) != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestServiceIsRestartedOnlyForAChange(t *testing.T) {
	calls := fakeCommands(t, map[string]string{"systemctl": ""})
	path, start := t.TempDir()+"/unit", Activation{Enable: true, Start: true}
	for _, step := range []struct {
		content  string
		want     Activation
		restarts bool
	}{{"one", start, true}, {"one", start, false}, {"two", Activation{}, false}, {"three", start, true}, {"three", Activation{Start: true, Restart: true}, true}} {
		must(t, systemd.apply(t.Context(), []file{{path, strings.NewReader(step.content), 0o644}}, step.want, console.New(io.Discard)))
		text, _ := os.ReadFile(path)
		if got := calls(); string(text) != step.content || strings.Contains(got, "restart") != step.restarts {
			t.Errorf("%+v: wrote %s, and ran %s", step, text, got)
		}
	}
}

func TestStopWaitsForTheLock(t *testing.T) {
	calls := fakeCommands(t, map[string]string{"systemctl": `[ "$1" != show ] || echo auto-restart`})
	dir := datadir.Dir(t.TempDir())
	lock, err := dir.Open()
	must(t, err)
	patience, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if Stop(patience, dir) == nil {
		t.Error("it returned while a rove was running")
	}
	must(t, lock.Close())
	must(t, Stop(t.Context(), dir))
	if got := calls(); !strings.Contains(got, "systemctl stop") {
		t.Errorf("a failing service would be started again: ran only %s", got)
	}
}

func TestOnlyRulesThatNobodyUsesAreRemoved(t *testing.T) {
	calls := fakeCommands(t, map[string]string{
		"nft":              `[ "$1 $3" != "list ip6" ] || echo dnat`,
		"iptables-save":    `printf '%s\n' '-A MINE' '-A KUBE-KUBELET-CANARY'`,
		"iptables-restore": `while read -r rule; do echo "restored $rule" >>$log; done`,
		"ip6tables-save":   `echo '-A KUBE-OF-ANOTHER'`,
	})
	must(t, removeLeftRules(t.Context()))
	got := calls()
	for part, want := range map[string]bool{"delete table ip cni": true, "delete table ip6": false, "restored -A MINE": true, "KUBE": false} {
		if strings.Contains(got, part) != want {
			t.Errorf("%q should be %t in:\n%s", part, want, got)
		}
	}
}

func TestPlanChangesNothing(t *testing.T) {
	top := t.TempDir()
	plant(t, top, "format agent/kubelet.kubeconfig bin/mine "+aside)
	before := leaves(t, top)
	plan, err := PlanRemoval(config.Config{DataDir: datadir.Dir(top)}, false)
	must(t, err)
	deletes := slices.ContainsFunc(plan.Steps, func(s Step) bool { return s.What == "Delete rove's files in "+top })
	if !deletes || len(plan.Kept) != 2 || !slices.Equal(plan.Foreign, []string{top + "/bin/mine"}) || leaves(t, top) != before {
		t.Errorf("got %+v", plan)
	}
}
