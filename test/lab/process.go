package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Process is a command that runs in the background.
type Process struct {
	host   *Host
	log    string
	exited chan struct{}
	status int
}

// Start runs a command in the host's cgroup, with its output in a log.
func (h *Host) Start(args ...string) *Process {
	h.Helper()
	log, err := os.CreateTemp(h.Disk("var/log/lab"), time.Now().Format("150405.000")+"-*.log")
	h.Must(err)
	defer log.Close()
	fmt.Fprintln(log, "$", strings.Join(args, " "))

	// The shell waits until it has been put in the cgroup, which its children then inherit.
	inner := append([]string{"sh", "-c", `echo $$ >"/run/lab/$0" && exec env "$@"`, filepath.Base(log.Name())}, args...)
	cmd := exec.Command("sh", append([]string{"-c", `read _ && exec "$@"`, "sh"}, h.enterArgs(inner)...)...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Setsid: true}
	release, err := cmd.StdinPipe()
	h.Must(err)
	h.Must(cmd.Start())
	p := &Process{host: h, log: log.Name(), exited: make(chan struct{})}
	cgroups, err := makeCgroup(h.id + "/init")
	if err = errors.Join(err, enter(cgroups, cmd.Process.Pid)); err == nil {
		fmt.Fprintln(release)
	}
	release.Close()
	go func() {
		_ = cmd.Wait()
		p.status = cmd.ProcessState.ExitCode()
		close(p.exited)
	}()
	h.Must(err)
	return p
}

// PID is the process's ID inside its host.
func (p *Process) PID() (pid int) {
	p.host.Helper()
	p.host.Eventually("the process to start", func() error {
		text, _ := os.ReadFile(p.host.Path("/run/lab/" + filepath.Base(p.log)))
		var err error
		pid, err = strconv.Atoi(strings.TrimSpace(string(text)))
		return err
	})
	return pid
}

// Signal sends a signal to one of the host's processes.
func (h *Host) Signal(pid int, signal syscall.Signal) {
	h.Helper()
	h.Run("sh", "-c", fmt.Sprintf("kill -%d %d", signal, pid))
}

// End sends the process a signal, and returns its exit status.
func (p *Process) End(signal syscall.Signal) int {
	p.host.Helper()
	p.host.Signal(p.PID(), signal)
	return p.Wait()
}

// Wait returns the process's exit status, which is -1 if a signal ended it.
func (p *Process) Wait() int {
	p.host.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.host.Fatalf("%s: the process is still running:\n%s", p.host.Name, p.Output())
	}
	return p.status
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Output is what the process has written so far.
func (p *Process) Output() string {
	text, _ := os.ReadFile(p.log)
	_, output, _ := strings.Cut(string(text), "\n")
	return output
}
