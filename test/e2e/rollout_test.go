package e2e

import (
	"debug/elf"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"rove/internal/base/health"
	"rove/internal/node/adminapi"
	"rove/internal/node/upgrade/rollout"
	"rove/test/lab"
	"rove/test/stage"
)

// behindNAT returns a node that reaches the LAN only through a router that hides it.
func behindNAT(l *lab.Lab, name string) *stage.Node {
	l.Router("router", map[string]string{"lan": "10.1.0.2/24", "office": "192.168.1.1/24"}).NAT(lab.NAT{Outside: "lan"})
	return stage.NewNode(l, name, "").Connect("office", "192.168.1.20")
}

func states(r rollout.Report) string {
	var all []string
	for _, n := range r.Nodes {
		all = append(all, n.Name+"="+string(n.State))
	}
	return strings.Join(all, " ")
}

func TestLongUpgradeByOneCommand(t *testing.T) {
	const (
		next, nextVersion = "/run/lab/bin/" + stage.Next, "v999.0.0"
		installed         = "/usr/local/bin/rove"
	)
	l := lab.New(t)
	servers := newServers(l)
	far, off := behindNAT(l, "far"), stage.NewNode(l, "off", "10.1.0.21")
	running := append(slices.Clone(servers), far)
	for _, n := range append(slices.Clone(running), off) {
		n.OwnBinary()
	}
	servers[0].Start("server", "--disable", "metrics-server,traefik")
	for _, n := range servers[1:] {
		n.Join("server", servers[0])
	}
	far.Join("agent", servers[0])
	off.Join("agent", servers[0])
	allReady(servers)
	far.Ready()
	app := stage.Deploy(append(slices.Clone(running), off.Ready())...)
	off.Crash()
	dependants := []*stage.Dependant{app.Depend(far, servers[0]), app.Depend(servers[0], far)}
	containers := stage.Steady(running)
	laptop := newDesk(servers[0])
	old := servers[0].Version()
	versionOn := func(n *stage.Node) string { return strings.Fields(n.Run(installed, "version"))[1] }

	step(l, "a cut file, a wrong architecture, an agent and a dry run change nothing", func(t *testing.T) {
		steady := stage.Steady(running, "kubelet")
		laptop.Run("sh", "-c", "head -c 50000000 "+next+" >/var/tmp/cut")
		refused(t, errorOf(laptop.rove("upgrade", "/var/tmp/cut")), "cut short", "nothing was changed")
		refused(t, errorOf(laptop.rove("upgrade", "/run/lab/bin/probe", "--sha256", strings.Repeat("0", 64))), "checksum")
		foreign := []byte(laptop.Read("/run/lab/bin/probe"))
		foreign[18] = byte(elf.EM_RISCV)
		laptop.Write("/var/tmp/foreign", string(foreign))
		refused(t, errorOf(laptop.rove("upgrade", "/var/tmp/foreign")), "the binary is for riscv64, but", "one file for each")
		refused(t, errorOf(laptop.rove("upgrade", "/run/lab/bin/probe")), "it is not rove")
		refused(t, errorOf(far.Try("rove", "upgrade", "/run/lab/bin/probe")), "this node is an agent")
		plan, err := laptop.rove("upgrade", next, "--dry-run")
		l.Must(err)
		t.Log("\n" + plan)
		has(t, plan, nextVersion, "would restart 5 of 5", "Did not answer: off")
		has(t, servers[1].Run("rove", "upgrade", "--status"), "has not been upgraded")
		steady()
	})

	step(l, "a build that cannot start is rolled back, and stops the rollout", func(t *testing.T) {
		steady := stage.Steady(running[1:], "kubelet")
		description := strings.Replace(servers[0].Run("bash", "-c", "exec -a rove-describe rove"), `"`+old+`"`, `"dud"`, 1)
		for _, n := range running {
			n.Write("/etc/lab/description.json", description)
		}
		laptop.Run("sh", "-c", "gzip -1 </run/lab/bin/probe >/var/tmp/dud.gz && cd /var/tmp && sha256sum dud.gz >SHA256SUMS")
		command := laptop.begin("rove", "upgrade", "/var/tmp/dud.gz")
		l.Eventually("the first server's turn", says("to try rove dud", printed(servers[0].Process)))
		began := time.Now()
		l.Eventually("its way back", says("Going back to rove "+old, printed(servers[0].Process)))
		servers[0].Ready()
		t.Logf("%s was not ready for %.1f s", servers[0].Name, time.Since(began).Seconds())
		ends(t, command, 1, "its checksum is right", "has stopped: "+servers[0].Name+" went back to its old build", "usage: probe")
		allReady(servers)
		servers[1].Reports(health.UpgradeStopped, "went back")
		same(t, "the installed version", versionOn(servers[0]), old)
		steady()
	})

	step(l, "the rollout waits for quorum to spare a server, and outlives its command", func(t *testing.T) {
		steady := stage.Steady(servers[:2], "kubelet")
		servers[2].Stop()
		command := laptop.begin("rove", "upgrade", next)
		l.Eventually("the rollout to wait", says("quorum cannot spare it while "+servers[2].Name+" is down", printed(command)))
		steady()
		servers[2].Start().Ready()
		began := time.Now()
		l.Eventually("the first server", says(": upgraded", printed(command)))
		command.End(syscall.SIGKILL)
		t.Log("\n" + command.Output())
		for _, n := range running {
			l.Eventually(n.Name+"'s new binary", says("Upgraded to rove "+nextVersion, printed(n.Process)))
		}
		t.Logf("four nodes took %.0f s", time.Since(began).Seconds())
		output, err := laptop.rove("upgrade", "--watch", "-o", "json")
		l.Must(err)
		var report rollout.Report
		l.Must(json.Unmarshal([]byte(output), &report))
		same(t, "the nodes", states(report), fmt.Sprintf("%s=upgraded %s=upgraded %s=upgraded far=upgraded off=waiting", servers[0].Name, servers[1].Name, servers[2].Name))
		same(t, "those that did not answer", fmt.Sprint(report.Unanswered), "[off]")
		for _, n := range running {
			n.Until("to be ready on the new build", func(s adminapi.Status) bool { return s.Ready && s.Version == nextVersion })
			same(t, n.Name+"'s installed version", versionOn(n), nextVersion)
		}
		has(t, servers[0].Run("rove", "snapshot", "list"), "before-upgrade")
		t.Logf("memory on far, whose rove has its guard: %v", far.Memory())
	})

	for _, d := range dependants {
		d.Undisturbed(everyCall...)
	}
	containers()

	step(l, "the node that was off follows", func(t *testing.T) {
		off.PowerOn("lan", off.Address)
		took := l.Eventually("its new binary", says("Upgraded to rove "+nextVersion, printed(off.Process)))
		t.Logf("it took %.0f s from its boot", took.Seconds())
		l.Eventually("the upgrade to be done", says("is done: 5 of 5", func() (string, error) { return laptop.rove("upgrade", "--status") }))
		same(t, "its installed version", versionOn(off), nextVersion)
		off.Stop()
		off.Start().Until("to be ready with no guard", func(s adminapi.Status) bool { return s.Ready && s.Version == nextVersion })
		same(t, "its count of rove processes", len(off.PIDs("rove", "agent")), 1)
	})

	step(l, "the history tells of both upgrades", func(t *testing.T) {
		history, err := laptop.rove("history", "--kind", "upgrade")
		l.Must(err)
		t.Log("\n" + history)
		for _, event := range []string{
			"rove dud began", servers[0].Name + " went back to its old build", "rove dud has stopped", nextVersion + " began",
			"far went from rove " + old + " to " + nextVersion, "off went from", nextVersion + " is done",
		} {
			has(t, history, event)
			_, history, _ = strings.Cut(history, event)
		}
	})
}

func TestLongUpgradeOfALoneService(t *testing.T) {
	l := lab.New(t)
	n := underSystemd(l, "box", "10.1.0.10")
	n.Run("rove", "install", "server", "--disable", "metrics-server,traefik")
	unwilling := stage.NewNode(l, "unwilling", "10.1.0.20").OwnBinary().Join("agent", n, "--disable-upgrade")
	packaged := stage.NewNode(l, "packaged", "10.1.0.21")
	packaged.Run("cp", "/run/lab/bin/rove", "/usr/bin/rove")
	packaged.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}
	packaged.Join("agent", n)
	app := stage.Deploy(n.Ready(), unwilling.Ready(), packaged.Ready())
	dependant := app.Depend(n, packaged)
	untouched := stage.Steady(app.Nodes[1:], "kubelet")
	containers := stage.Steady(app.Nodes)
	mainPID := n.Run("systemctl", "show", "rove", "--property=MainPID")
	roves := func() int { return len(n.PIDs("/usr/local/bin/rove", "server")) }

	// A real build, which crashes once its API server has written.
	command := n.Host.Start("rove", "upgrade", "/run/lab/bin/next/rove")
	n.Until("to serve on the new build", func(s adminapi.Status) bool { return s.Ready && s.Version == "v999.0.0" })
	dependant.Undisturbed(everyCall...)
	n.Signal(n.PIDs("/usr/local/bin/rove", "server")[1], syscall.SIGKILL)
	ends(t, command, 1, "box went back to its old build: it ended with signal: killed", "it has the setting disable-upgrade", "/usr/bin/rove belongs to a package")
	n.Ready().Run("cmp", "/run/lab/bin/rove", "/usr/local/bin/rove")
	// The dependant makes one call at a time, and the API server may have begun that as it was killed.
	if failures := dependant.Tallies(stage.API)[stage.API].Failures; len(failures) > 1 {
		t.Fatalf("the crash has failed more than the call under way: %q", failures)
	}
	dependant.Undisturbed(stage.DNS, stage.Stream)
	dependant.Reset()

	// The second starts from a node that still has the guard of the first.
	for _, build := range []string{"/run/lab/bin/next/rove", "/run/lab/bin/rove"} {
		ends(t, n.Host.Start("rove", "upgrade", build), 0, "box: upgraded", "is done")
		n.Run("cmp", build, "/usr/local/bin/rove")
		has(t, n.Run("systemctl", "show", "rove"), mainPID+"\n", "NRestarts=0", "SubState=running")
		same(t, "the count of rove processes", roves(), 2)
		same(t, "the binary for a shutdown", n.Run("readlink", "/run/rove/rove"), "/usr/local/bin/rove")
	}
	const url = "http://10.1.0.21:8000/rove"
	packaged.Host.Start("busybox", "httpd", "-f", "-p", "8000", "-h", "/run/lab/bin")
	packaged.Eventually("the web server", says(":8000", outputOf(packaged, "ss", "-ltn")))
	refused(t, errorOf(n.Try("rove", "upgrade", url)), "has no checksum", "--sha256")
	sum := strings.Fields(n.Run("sha256sum", "/run/lab/bin/rove"))[0]
	ends(t, n.Host.Start("rove", "upgrade", url, "--sha256", sum), 0, "current", "is done: 3 of 3")
	t.Logf("memory with a guard: %v", n.Memory()["rove"])
	n.Run("systemctl", "restart", "rove")
	n.Ready()
	t.Logf("memory with none: %v", n.Memory()["rove"])
	same(t, "the count of rove processes", roves(), 1)
	untouched()
	packaged.Run("cmp", "/run/lab/bin/rove", "/usr/bin/rove")
	dependant.Undisturbed(everyCall...)
	containers()
}
