// Package lab makes throw-away Linux hosts, switches and routers on one machine.
//
// A host is a set of namespaces with its own /etc, /usr, /opt, /run and /var, and can run a kubelet and real
// containers. Nothing is linked to the machine's network, its kernel settings stay as they are, and all
// cgroups are below the caller's. A program that uses the lab calls Main first.
package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync/atomic"
	"time"
)

// T is the part of testing.TB that the lab uses.
type T interface {
	Name() string
	Helper()
	Logf(format string, args ...any)
	Fatalf(format string, args ...any)
	Failed() bool
	Cleanup(func())
}

// The variables that tell the lab where the built programs are, and where to keep a failure's logs.
const (
	binVariable  = "ROVE_TEST_BIN"
	logsVariable = "ROVE_TEST_LOGS"
)

// Bin is the folder of built programs.
func Bin() string { return os.Getenv(binVariable) }

// Lab is one set of hosts.
type Lab struct {
	// T hears of failures. It is the owner, except during a Step.
	T
	owner T
	// name is unique on the machine. It names the folder of disks, and starts each cgroup's name.
	name  string
	hosts []*Host
	// fabric is the host that holds the switches.
	fabric *Host
	ports  int
}

var labs atomic.Int32

// New returns an empty lab, which is taken down when t ends.
func New(t T) *Lab {
	t.Helper()
	l := &Lab{T: t, owner: t, name: fmt.Sprintf("%s%d", prefix(os.Getpid()), labs.Add(1))}
	t.Cleanup(l.close)
	l.fabric = l.Host("fabric")
	return l
}

// Step runs a part of the lab's test, during which every host reports its failures to t.
func (l *Lab) Step(t T, run func()) {
	outer := l.T
	l.T = t
	defer func() { l.T = outer }()
	run()
}

// Cleanup calls f as the lab is taken down, so what one step starts can go on through the next.
func (l *Lab) Cleanup(f func()) { l.owner.Cleanup(f) }

// Must fails t on an error.
func (l *Lab) Must(err error) {
	l.Helper()
	if err != nil {
		l.Fatalf("%v", err)
	}
}

func (l *Lab) close() {
	for _, h := range l.hosts {
		h.Crash()
	}
	if logs := os.Getenv(logsVariable); l.Failed() && logs != "" {
		logs = filepath.Join(logs, regexp.MustCompile(`\W+`).ReplaceAllString(l.Name(), "-"))
		_ = os.RemoveAll(logs)
		for _, h := range l.hosts {
			for _, dir := range []string{"var/log/lab", "var/lib/rove/logs"} {
				_ = os.CopyFS(filepath.Join(logs, h.Name), os.DirFS(h.Disk(dir)))
			}
		}
		l.Logf("logs are kept in %s", logs)
	}
	l.Must(sweep(l.name + "-"))
}

// Usable returns why this machine cannot hold a lab.
func Usable() error {
	if os.Geteuid() != 0 {
		return errors.New("it needs root")
	}
	if Bin() == "" {
		return fmt.Errorf("%s is not set; use make lab", binVariable)
	}
	for _, program := range []string{"ip", "nft", "nsenter"} {
		if _, err := exec.LookPath(program); err != nil {
			return err
		}
	}
	name := prefix(os.Getpid()) + "trial-"
	trial := &Host{Name: "trial", id: name}
	err := trial.boot()
	trial.Crash()
	return errors.Join(err, sweep(name))
}

// patience is far above what anything takes, even on a busy machine.
const patience = 2 * time.Minute

// Await waits until try succeeds, and returns how long that took.
func Await(try func() error) (time.Duration, error) { return await(patience, try) }

func await(limit time.Duration, try func() error) (time.Duration, error) {
	for began := time.Now(); ; time.Sleep(min(50*time.Millisecond+time.Since(began)/100, time.Second)) {
		if err := try(); err == nil || time.Since(began) > limit {
			return time.Since(began), err
		}
	}
}

// Eventually is Await for something that has to happen.
func (l *Lab) Eventually(what string, try func() error) time.Duration {
	l.Helper()
	took, err := Await(try)
	if err != nil {
		l.Fatalf("after %s, still waiting for %s: %v", patience, what, err)
	}
	if took > patience/6 {
		l.Logf("waited %.0f s for %s", took.Seconds(), what)
	}
	return took
}
