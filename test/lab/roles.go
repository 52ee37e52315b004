package lab

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// The program runs itself again under these names.
const (
	initRole    = "lab-init"
	janitorRole = "lab-janitor"
)

// A host's init unshares a namespace, which others find only on the process's first thread.
func init() { runtime.LockOSThread() }

// Main does not return if this process is one of the lab's own. Otherwise it starts a janitor, which cleans
// up once this process has gone, however it went.
func Main() {
	switch os.Args[0] {
	case initRole:
		if err := runInit(os.Args[1], os.Args[2], os.Args[3] == "true"); err != nil {
			log.Fatal(err)
		}
		os.Exit(0)
	case janitorRole:
		_, _ = io.Copy(io.Discard, os.Stdin)
		if err := sweep(os.Args[1]); err != nil {
			log.Fatal(err)
		}
		os.Exit(0)
	}
	// The janitor finds cgroups below its own, and on cgroup v2 has to be born after the caller steps aside.
	if _, err := makeCgroup(""); err != nil {
		return // Usable says why
	}
	janitor := self(janitorRole, prefix(os.Getpid()))
	janitor.Stderr = os.Stderr
	if _, err := janitor.StdinPipe(); err != nil {
		log.Fatal(err)
	}
	// Waiting for it holds its input open for as long as this process lives.
	go func() { log.Fatal("the janitor has gone: ", janitor.Run()) }()
}

func self(role string, args ...string) *exec.Cmd {
	return &exec.Cmd{Path: "/proc/self/exe", Args: append([]string{role}, args...), SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
}

func prefix(pid int) string { return "rove-lab-" + strconv.Itoa(pid) + "-" }

// sweep deletes the cgroups and disks whose names start with prefix. A disk's mounts exist only inside its host.
func sweep(prefix string) error {
	err := removeCgroups(prefix + "*")
	disks, _ := filepath.Glob(filepath.Join(os.TempDir(), prefix+"*"))
	for _, disk := range disks {
		err = errors.Join(err, os.RemoveAll(disk))
	}
	return err
}

// runInit is a host's first process. It ends, and the host with it, when its input does.
func runInit(name, disk string, systemd bool) error {
	input := bufio.NewReader(os.Stdin)
	if _, err := input.ReadString('\n'); err != nil { // it is now in the host's cgroup
		return err
	}
	if err := errors.Join(unix.Unshare(unix.CLONE_NEWCGROUP), unix.Sethostname([]byte(name))); err != nil {
		return err
	}
	if err := mountAll(disk); err != nil {
		return err
	}
	if systemd {
		return becomeSystemd()
	}
	fmt.Println("up")
	go func() {
		for {
			if _, err := unix.Wait4(-1, nil, 0, nil); err != nil {
				time.Sleep(100 * time.Millisecond)
			}
		}
	}()
	_, err := io.Copy(io.Discard, input)
	return err
}

// kubeletSettings are machine-wide, and the kubelet writes them unless they already read like this.
var kubeletSettings = map[string]string{
	"vm/overcommit_memory": "1", "vm/panic_on_oom": "0", "kernel/panic": "10", "kernel/panic_on_oops": "1",
	"kernel/keys/root_maxkeys": "1000000", "kernel/keys/root_maxbytes": "25000000",
}

func mountAll(disk string) (err error) {
	// Nothing is tried after a failure: until the first mounts are in place, paths are the machine's own.
	mount := func(source, target, kind string, flags uintptr, data string) {
		if err != nil {
			return
		}
		_ = os.MkdirAll(target, 0o755)
		if err = unix.Mount(source, target, kind, flags, data); err != nil {
			err = fmt.Errorf("mount %s: %w", target, err)
		}
	}
	cgroups, err := hierarchies()
	mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
	mount("proc", "/proc", "proc", 0, "")
	if err == nil {
		err = unix.Unmount("/sys", unix.MNT_DETACH)
	}
	mount("sysfs", "/sys", "sysfs", 0, "")
	if len(cgroups) > 1 {
		mount("tmpfs", "/sys/fs/cgroup", "tmpfs", 0, "")
	}
	for _, h := range cgroups {
		mount(h.kind, h.mountPoint, h.kind, 0, h.options)
	}
	mount("tmpfs", disk+"/run", "tmpfs", 0, "mode=755")
	mount(Bin(), disk+binInHost, "", unix.MS_BIND, "")
	for _, dir := range []string{"/etc", "/usr"} {
		mount("overlay", dir, "overlay", 0, fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%[2]s.work", dir, disk+dir))
	}
	for _, dir := range []string{"/opt", "/run", "/var"} {
		mount(disk+dir, dir, "", unix.MS_BIND|unix.MS_REC, "")
	}
	for setting, value := range kubeletSettings {
		stand := "/run/lab/" + strings.ReplaceAll(setting, "/", ".")
		if _, absent := os.Stat("/proc/sys/" + setting); absent == nil && err == nil {
			err = os.WriteFile(stand, []byte(value+"\n"), 0o644)
			mount(stand, "/proc/sys/"+setting, "", unix.MS_BIND, "")
		}
	}
	mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "")
	return err
}
