package lab

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// binInHost is where a host sees the built programs.
const binInHost = "/run/lab/bin"

// Host is a machine. Its disk outlives a crash.
type Host struct {
	*Lab
	Name string

	id      string
	systemd bool
	init    *exec.Cmd
	power   io.Closer
	cgroups []string
	ifaces  map[string]string // the switch's port, by interface
}

// Host boots a new host, with only a loopback device, no DNS server and no names.
func (l *Lab) Host(name string) *Host {
	l.Helper()
	if slices.ContainsFunc(l.hosts, func(h *Host) bool { return h.Name == name }) {
		l.Fatalf("there is a host %s already", name)
	}
	h := &Host{Lab: l, Name: name, id: l.name + "-" + name}
	l.hosts = append(l.hosts, h)
	h.Boot()
	return h
}

// UnderSystemd reboots the host with a real systemd as its first process. That has none of the machine's units.
func (h *Host) UnderSystemd() {
	h.Helper()
	h.Crash()
	h.systemd = true
	h.Boot()
	h.Eventually("systemd", func() error { _, err := h.Try("systemctl", "is-active", "multi-user.target"); return err })
}

// Boot starts a host that has crashed. It has no interfaces.
func (h *Host) Boot() {
	h.Helper()
	h.Must(h.boot())
	h.Run("ip", "link", "set", "lo", "up")
}

// Disk returns where a file under /etc, /opt or /var is kept, which is there while the host is off too.
func (h *Host) Disk(path string) string { return filepath.Join(os.TempDir(), h.id, path) }

// Path returns where the caller finds a file of the running host.
func (h *Host) Path(path string) string {
	return fmt.Sprintf("/proc/%d/root%s", h.init.Process.Pid, path)
}

func (h *Host) format() error {
	if _, err := os.Stat(h.Disk("")); err == nil {
		return nil
	}
	var errs []error
	for _, dir := range []string{"etc", "etc.work", "usr", "usr.work", "opt", "var/lib", "var/log/lab", "var/tmp"} {
		errs = append(errs, os.MkdirAll(h.Disk(dir), 0o755))
	}
	id := make([]byte, 16)
	rand.Read(id)
	for name, text := range map[string]string{"resolv.conf": "", "hostname": h.Name + "\n", "hosts": "127.0.0.1 localhost\n", "machine-id": fmt.Sprintf("%x\n", id)} {
		errs = append(errs, os.WriteFile(h.Disk("etc/"+name), []byte(text), 0o644))
	}
	return errors.Join(append(errs, os.Chmod(h.Disk("var/tmp"), 0o777|os.ModeSticky), os.Symlink("/run", h.Disk("var/run")))...)
}

func (h *Host) boot() (err error) {
	if err := h.format(); err != nil {
		return err
	}
	if h.cgroups, err = makeCgroup(h.id); err != nil {
		return err
	}
	first := self(initRole, h.Name, h.Disk(""), strconv.FormatBool(h.systemd))
	first.SysProcAttr.Cloneflags = unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC
	power, inErr := first.StdinPipe()
	output, outErr := first.StdoutPipe()
	first.Stderr = first.Stdout
	if err := errors.Join(inErr, outErr, first.Start()); err != nil {
		return err
	}
	h.init, h.power, h.ifaces = first, power, map[string]string{}
	if err := enter(h.cgroups, first.Process.Pid); err != nil {
		return err
	}
	fmt.Fprintln(power)
	if line, _ := bufio.NewReader(output).ReadString('\n'); line != "up\n" {
		return fmt.Errorf("boot %s: %s", h.Name, line)
	}
	if h.systemd {
		return nil // which steps aside by itself
	}
	// The host's root cgroup has to be free of processes for the kubelet to divide it.
	inner, err := makeCgroup(h.id + "/init")
	return errors.Join(err, enter(inner, first.Process.Pid))
}

// Crash kills every process of the host, and unplugs it.
func (h *Host) Crash() {
	if h.init == nil {
		return
	}
	// Unplugged first, so that peers hear nothing of it, as in a power cut.
	for iface := range h.ifaces {
		h.Unplug(iface)
	}
	_ = h.init.Process.Kill()
	h.Thaw()
	_ = h.init.Wait()
	h.init = nil
	_ = removeCgroups(h.id) // a later sweep reports a failure
}

// Freeze stops every process of the host. Its kernel still answers.
func (h *Host) Freeze() { freeze(h.cgroups, true) }

// Thaw undoes Freeze.
func (h *Host) Thaw() { freeze(h.cgroups, false) }

// enterArgs is the command line that runs a command on the host.
func (h *Host) enterArgs(args []string) []string {
	return slices.Concat([]string{
		"nsenter", "--target", strconv.Itoa(h.init.Process.Pid), "--net", "--mount", "--pid", "--uts", "--ipc", "--cgroup", "--",
		"env", "-i", "PATH=" + binInHost + ":/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/var/tmp",
	}, args)
}

// Feed runs a command with this input, and returns its output. The command may start with NAME=VALUE words.
func (h *Host) Feed(input string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	line := h.enterArgs(args)
	cmd := exec.CommandContext(ctx, line[0], line[1:]...)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr, cmd.WaitDelay = strings.NewReader(input), &stderr, time.Second
	output, err := cmd.Output()
	if ctx.Err() != nil {
		h.Logf("%s: %s hung", h.Name, strings.Join(args, " "))
		err = ctx.Err()
	}
	if err != nil {
		err = fmt.Errorf("%s: %s: %w: %s", h.Name, strings.Join(args, " "), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return strings.TrimSpace(string(output)), err
}

// Try runs a command, and returns its output.
func (h *Host) Try(args ...string) (string, error) { return h.Feed("", args...) }

// Run runs a command that has to succeed.
func (h *Host) Run(args ...string) string {
	h.Helper()
	output, err := h.Try(args...)
	h.Must(err)
	return output
}

// Write puts a file on the running host.
func (h *Host) Write(path, text string) {
	h.Helper()
	h.Must(os.MkdirAll(filepath.Dir(h.Path(path)), 0o755))
	h.Must(os.WriteFile(h.Path(path), []byte(text), 0o644))
}

// Read returns a file of the running host.
func (h *Host) Read(path string) string {
	h.Helper()
	text, err := os.ReadFile(h.Path(path))
	h.Must(err)
	return string(text)
}

// PIDs returns the host's processes whose command lines start with these words.
func (h *Host) PIDs(words ...string) (pids []int) {
	entries, _ := os.ReadDir(h.Path("/proc"))
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		folder := h.Path("/proc/" + entry.Name())
		if err != nil || onlyForked(folder) {
			continue
		}
		if line, _ := os.ReadFile(folder + "/cmdline"); strings.HasPrefix(string(line), strings.Join(words, "\x00")+"\x00") {
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	return pids
}

// onlyForked reports whether a process has yet to exec, and so shows its parent's command line.
func onlyForked(folder string) bool {
	const flagsField, forkNoExec = 6, 0x40 // counted from after the name; see proc_pid_stat(5)
	stat, _ := os.ReadFile(folder + "/stat")
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= flagsField {
		return false
	}
	flags, _ := strconv.Atoi(fields[flagsField])
	return flags&forkNoExec != 0
}

// Dial connects from inside the host. The address must be numeric.
func (h *Host) Dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	first := h.init
	if first == nil {
		return nil, errors.New("the host is off")
	}
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", first.Process.Pid))
	if err != nil {
		return nil, err
	}
	defer namespace.Close()
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // and never unlocked, so the thread ends with the goroutine
		if err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err == nil {
			conn, err = (&net.Dialer{}).DialContext(ctx, network, address)
		}
	}()
	<-done
	return conn, err
}
