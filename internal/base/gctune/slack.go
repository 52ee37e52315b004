package gctune

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// usualSlack is the kernel's default.
const usualSlack = 50 * time.Microsecond

// setSlack lets the kernel delay this process's timers, so that those which are due at about the same time wake it once.
// Network traffic still wakes it at once.
func setSlack(slack time.Duration) {
	_, _, _ = syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, uintptr(slack), 0)
}
