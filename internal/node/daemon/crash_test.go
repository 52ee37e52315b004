package daemon

import (
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func TestACrashIsNoUsageError(t *testing.T) {
	const variable = "TEST_CRASH"
	crashes := map[string]func(){
		"panic: on purpose":                           func() { panic("on purpose") },
		"fatal error: sync: unlock of unlocked mutex": new(sync.Mutex).Unlock,
	}
	if crash := crashes[os.Getenv(variable)]; crash != nil {
		var cores unix.Rlimit
		_ = unix.Getrlimit(unix.RLIMIT_CORE, &cores)
		_ = unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{Cur: cores.Max, Max: cores.Max})
		AbortOnCrash()
		go crash()
		select {}
	}
	for message := range crashes {
		cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^"+t.Name()+"$")
		cmd.Dir, cmd.Env = t.TempDir(), []string{variable + "=" + message}
		output, err := cmd.CombinedOutput()
		if cmd.ProcessState == nil {
			t.Fatal(err)
		}
		status := cmd.ProcessState.Sys().(syscall.WaitStatus)
		if status.Signal() != syscall.SIGABRT || status.CoreDump() || !strings.Contains(string(output), message) {
			t.Errorf("want %q, SIGABRT and no core dump; got %v after:\n%.500s", message, err, output)
		}
	}
}
