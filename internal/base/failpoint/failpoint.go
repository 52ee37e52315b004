// Package failpoint lets a test kill the released binary between two durable steps.
package failpoint

import (
	"os"
	"syscall"
)

// Variable names the point at which to die.
const Variable = "ROVE_TEST_FAILPOINT"

// Reach kills the process, as kill -9 would, if the environment names this point.
func Reach(point string) {
	if os.Getenv(Variable) == point {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	}
}
