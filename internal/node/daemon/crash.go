package daemon

import (
	"os"
	"runtime/debug"

	"golang.org/x/sys/unix"
)

// AbortOnCrash has a panic or a fatal error of the runtime end this process with SIGABRT. Go would exit with 2, which
// is rove's status for wrong settings, and after which systemd does not start it again.
func AbortOnCrash() {
	if os.Getenv("GOTRACEBACK") == "crash" {
		return // someone wants a core dump
	}
	// A core dump would hold the cluster's keys. Unlike RLIMIT_CORE, this binds systemd-coredump too, and no child.
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
	debug.SetTraceback("crash")
}
