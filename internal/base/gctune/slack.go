package gctune

import (
	"os"
	"strconv"
	"time"
)

// usualSlack is the kernel's default.
const usualSlack = 50 * time.Microsecond

// setSlack lets the kernel delay this process's timers, so that those which are due at about the same time wake it once.
// Network traffic still wakes it at once.
func setSlack(slack time.Duration) {
	// syscall.AllThreadsSyscall would stop the world until every thread has answered, even one that hangs on a dead mount.
	threads, _ := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		_ = os.WriteFile("/proc/"+thread.Name()+"/timerslack_ns", strconv.AppendInt(nil, slack.Nanoseconds(), 10), 0)
	}
}
