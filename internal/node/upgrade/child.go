package upgrade

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"rove/internal/base/fault"
	"rove/internal/node/daemon"
)

// stopLimit is above what rove's children may take to stop, one after the other.
const stopLimit = 80 * time.Second

// child is a new build that runs as the node.
type child struct {
	cmd   *exec.Cmd
	words lastWords
	ended chan struct{}
}

func startChild(b binary, commandLine []string) (*child, error) {
	c := &child{cmd: exec.Command(b.staged(), commandLine[1:]...), ended: make(chan struct{})}
	c.cmd.Args[0] = commandLine[0]
	// systemd hears only the guard.
	environ := slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "NOTIFY_SOCKET=") })
	c.cmd.Env = slices.Concat(environ, []string{daemon.GuardVariable + "=" + string(b)})
	c.cmd.Stdout = os.Stdout
	c.cmd.Stderr = io.MultiWriter(&c.words, os.Stderr)
	c.cmd.WaitDelay = time.Second
	// In the guard's group it would get a terminal's signal twice, and the second ends rove at once.
	c.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	started := make(chan error)
	go func() {
		// The kernel sends the parent-death signal when the thread that forked ends, not the process.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := c.cmd.Start()
		started <- err
		if err == nil {
			_ = c.cmd.Wait()
		}
		close(c.ended)
	}()
	return c, <-started
}

func (c *child) stop() {
	_ = c.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-c.ended:
	case <-time.After(stopLimit):
		_ = c.cmd.Process.Kill()
		<-c.ended
	}
}

func (c *child) running() bool {
	select {
	case <-c.ended:
		return false
	default:
		return true
	}
}

// errRestart is the end of a child that is to start again.
var errRestart = errors.New("it asked to be started again")

// result returns how a child has ended, as an error with its exit status.
func (c *child) result() error {
	switch state := c.cmd.ProcessState; state.ExitCode() {
	case 0:
		return nil
	case daemon.StatusRestart:
		return errRestart
	case 2:
		return fault.Usagef("it ended with %s%s", state, c.words.quoted())
	default:
		return fault.Errorf("it ended with %s%s", state, c.words.quoted())
	}
}
