package compat

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"rove/internal/cli"
)

// Under the name rove, this program is today's commands, with none of upstream's programs.
func TestMain(m *testing.M) {
	if os.Args[0] == "rove" {
		os.Exit(cli.Main())
	}
	m.Run()
}

// today runs today's commands, with an empty file in place of the machine's settings.
func today(t *testing.T) Runner {
	self, err := os.Executable()
	empty := filepath.Join(t.TempDir(), "config.yaml")
	if err := errors.Join(err, os.WriteFile(empty, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	return func(words ...string) (string, error) {
		i := slices.Index(words, "rove")
		cmd := exec.Cmd{Path: self, Args: words[i:], Env: append([]string{"K3S_CONFIG_FILE=" + empty, "GORACE=atexit_sleep_ms=0"}, words[:i]...)}
		output, err := cmd.Output()
		return string(output), err
	}
}

func load(t *testing.T, release, recording string) []Call {
	t.Helper()
	calls, err := Load(release, recording)
	if err != nil {
		t.Fatal(err)
	}
	return calls
}

func TestReleasedCommandsFlagsAndVariablesWork(t *testing.T) {
	t.Parallel()
	run := today(t)
	for _, release := range Releases() {
		for _, recorded := range load(t, release, Offline) {
			if err := recorded.Keeps(run.Call(recorded.Line)); err != nil {
				t.Errorf("since %s: %v", release, err)
			}
		}
	}
}

func TestLossesAreNoticed(t *testing.T) {
	run := today(t)
	for _, invented := range []Call{
		{Line: "rove token forge --help", Facts: []string{success, "help for rove token forge"}},
		{Line: "rove status --no-such-flag=1 --help", Facts: []string{success}},
		{Line: "ROVE_NO_SUCH_SETTING=1 rove config show -o json", Facts: []string{success, "setting no-such-setting is 1, from ROVE_NO_SUCH_SETTING"}},
		{Line: "rove version -o json", Facts: []string{success, "key .no-such-key"}},
		{Line: "rove reset", Facts: []string{"exit 1"}},
	} {
		err := invented.Keeps(run.Call(invented.Line))
		if lost := invented.Facts[len(invented.Facts)-1]; err == nil || !strings.Contains(err.Error(), `no longer has ["`+lost+`"]`) {
			t.Errorf("%s: want the loss of %q, got %v", invented.Line, lost, err)
		}
	}
}
