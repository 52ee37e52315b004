package daemon

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"unsafe"

	"rove/internal/base/datadir"
	"rove/internal/cluster"
	"rove/internal/config"
)

// The command line blots secrets out of os.Args, where they lie.
func TestARestartHasTheArgumentsThatWereGiven(t *testing.T) {
	const dirVariable, restartedVariable, secret = "TEST_RESTART_DIR", "TEST_RESTARTED", "secret"
	last := len(os.Args) - 1
	switch {
	case os.Getenv(restartedVariable) != "":
		fmt.Println("restarted with", os.Args[last])
	case os.Getenv(dirVariable) != "":
		t.Setenv(restartedVariable, "yes")
		copy(unsafe.Slice(unsafe.StringData(os.Args[last]), len(secret)), "******")
		c := config.Config{Role: cluster.Agent, DataDir: datadir.Dir(os.Getenv(dirVariable))}
		t.Fatal(Run(t.Context(), c, quiet(), func(_ context.Context, p *Process) error {
			p.Restart("asked to")
			return nil
		}))
	default:
		t.Setenv(dirVariable, string(newConfig(t).DataDir))
		output, err := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", secret).CombinedOutput()
		if err != nil || !strings.Contains(string(output), "restarted with "+secret) {
			t.Errorf("%v: %s", err, output)
		}
	}
}
