package e2e

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"rove/internal/node/adminapi"
	"rove/test/lab"
	"rove/test/stage"
)

// underSystemd returns a node whose first process is a real systemd.
func underSystemd(l *lab.Lab, name, address string) *stage.Node {
	n := stage.NewNode(l, name, "")
	n.UnderSystemd()
	return n.Connect("lan", address)
}

func TestService(t *testing.T) {
	l := lab.New(t)
	refused(t, errorOf(stage.NewNode(l, "plain", "").Try("rove", "install", "server")), "does not run systemd", "--no-start")
	n := withShell(underSystemd(l, "box", "10.1.0.10"))
	install := []string{"ROVE_TOKEN=" + sharedSecret, "rove", "install", "server", "--node-label", "room=cupboard", "--disable", "metrics-server", "--node-ip", "10.1.0.0/24"}
	has(t, n.Run(install...), "Wrote /usr/local/bin/rove", "systemctl restart")
	app := stage.Deploy(n.Ready())
	has(t, n.Kubectl("get", "nodes", "-l", "room=cupboard"), "box")
	has(t, n.Token(), sharedSecret)
	same(t, "the saved settings' mode", n.Run("stat", "-c%a", "/etc/rove/config.yaml.d/zz-install.yaml"), "600")
	has(t, n.Run("systemctl", "show", "rove"), "Type=notify", "KillMode=process", "Delegate=yes", "StatusText=Started", "SubState=running")

	step(l, "installing again changes nothing", func(t *testing.T) {
		running := stage.Steady(app.Nodes, "/usr/local/bin/rove", "kubelet")
		has(t, n.Run(install...), "installed with these settings already")
		has(t, n.Run("rove", "install", "server"), "installed with these settings already")
		n.Run("rove", "uninstall", "--yes", "--data-dir", "/var/tmp/other")
		running()
	})

	step(l, "a restart keeps the containers", func(*testing.T) {
		containers := stage.Steady(app.Nodes)
		n.Run("systemctl", "restart", "rove")
		n.Ready()
		app.Await()
		containers()
	})

	step(l, "a crash does not end the service", func(*testing.T) {
		containers := stage.Steady(app.Nodes)
		// Go's runtime takes this as a fatal error, and ends the process as it does after a panic.
		n.Signal(n.PIDs("/usr/local/bin/rove", "server")[0], syscall.SIGSEGV)
		n.Eventually("a restart", says("NRestarts=1", outputOf(n, "systemctl", "show", "rove"), "SubState=running", "RestartPreventExitStatus=2"))
		n.Ready()
		app.Await()
		containers()
	})

	step(l, "a shutdown stops the pods gracefully", func(t *testing.T) {
		parted := leaveTaker(n, n)
		refused(t, errorOf(n.Try("rove", "prepare-shutdown")), "not shutting down", "rove stop --all")
		n.Run("systemctl", "start", "shutdown.target")
		parted("hook signal dns")
		same(t, "how the service ended", n.Run("systemctl", "show", "--value", "--property=Result", "rove"), "success")
	})

	step(l, "an image boots and joins", func(t *testing.T) {
		// An image is built with an agent's service, and both machines boot.
		agent := underSystemd(l, "imaged", "10.1.0.20")
		agent.Write("/etc/rove/token", n.Token())
		agent.Run("rove", "install", "agent", "--no-start", "--server", "https://10.1.0.11:6443", "--token-file", "/etc/rove/token")
		same(t, "agents that run", len(agent.PIDs("/usr/local/bin/rove")), 0)
		agent.UnderSystemd()
		n.UnderSystemd()
		n.Connect("lan", "10.1.0.11").Ready()
		agent.Connect("lan", "10.1.0.20").Ready()
		app.Await()
	})

	step(l, "uninstalling leaves nothing", func(t *testing.T) {
		n.Run("rove", "uninstall", "--yes", "--purge")
		same(t, "what is left", n.Run("sh", "-c", "ls -d /usr/local/bin/rove /etc/rove /var/lib/rove /etc/systemd/system/*/rove* /etc/systemd/system/rove* 2>/dev/null; true"), "")
		same(t, "containers", len(n.PIDs("/probe", "serve"))+len(n.PIDs("/pause")), 0)
	})
}

// traces lists what rove may change about a host's kernel.
func traces(n *stage.Node) []string {
	return strings.Split(n.Run("sh", "-c", `ip -br link; ip -br address; ip route show table all; ip rule; nft list ruleset
		cut -d' ' -f2,3 /proc/self/mounts; cat /proc/[0-9]*/comm; find /etc/cni /run/netns /var/lib/kubelet -type f 2>/dev/null; true`), "\n")
}

func TestLongUninstall(t *testing.T) {
	l := lab.New(t)
	server, second, agent := stage.NewNode(l, "server", "10.1.0.10"), stage.NewNode(l, "second", "10.1.0.11"), stage.NewNode(l, "agent", "10.1.0.20")
	agent.Run("nft", "add table inet mine")
	agent.Write("/var/precious/file", "precious")
	agent.Run("sh", "-c", "mkdir -p /var/lib/kubelet/mine && mount --bind /var/precious /var/lib/kubelet/mine")
	before := map[*stage.Node][]string{}
	for _, n := range []*stage.Node{server, second, agent} {
		n.Eventually("its link-local address", says("fe80", func() (string, error) { return n.Try("ip", "address", "show", "eth0", "-tentative") }))
		before[n] = traces(n)
	}
	asBefore := func(n *stage.Node) {
		l.Helper()
		n.Eventually(n.Name+" to be as it was", func() error {
			if now := traces(n); !slices.Equal(now, before[n]) {
				return errors.New(cmp.Diff(before[n], now))
			}
			return nil
		})
	}
	server.Start("server", "--remove-agents-after", "15s")
	second.Join("server", server)
	agent.Join("agent", server)
	app := stage.Deploy(server.Ready(), second.Ready(), agent.Ready())
	server.Apply(`
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: keeper, labels: {guarded: "yes"}}
spec:
  nodeSelector: {kubernetes.io/hostname: agent}
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
  containers: [{name: it, image: "lab.test/probe:1", args: [serve, ":8080"], ports: [{containerPort: 8080, hostPort: 90}], volumeMounts: [{name: data, mountPath: /data}]}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: it}
spec: {podSelector: {matchLabels: {guarded: "yes"}}, policyTypes: [Egress]}
`)
	server.Eventually("the volume", func() error { return errorOf(server.Fetch("http://10.1.0.20:90/write?path=/data/file&text=kept")) })
	// A volume that a pod has left behind. The kubelet itself empties any other part of an unknown pod's folder, even
	// through a bind mount, so one of its sweeps has to pass before a loss can be laid at uninstall's door.
	agent.Run("sh", "-c", `cd /var/lib/kubelet/pods && mkdir -p "$0" && mount --bind /var/precious "$0" && mkdir swept`, "planted/volumes/lab.test~disk/data")
	agent.Eventually("the kubelet's sweep", func() error { return errorOf(agent.Try("test", "!", "-e", "/var/lib/kubelet/pods/swept")) })
	same(t, "the file after the kubelet's sweep", agent.Read("/var/precious/file"), "precious")

	step(l, "a dry run and a refusal change nothing", func(t *testing.T) {
		steady := stage.Steady(app.Nodes, "kubelet")
		has(t, agent.Run("rove", "uninstall", "--dry-run"), "Leave the cluster", "Stop the containers", "These stay", "/storage")
		refused(t, errorOf(agent.Feed("no\n", "rove", "uninstall")), "nothing was uninstalled")
		steady()
	})

	step(l, "an agent", func(t *testing.T) {
		has(t, agent.Run("rove", "uninstall", "--yes"), "/var/lib/kubelet/mine stays")
		asBefore(agent)
		same(t, "the file behind the mounts, and the volume", agent.Run("sh", "-c", "cat /var/precious/file "+stage.DataDir+"/storage/*/file"), "preciouskept")
		gone(server, "node/agent")
	})

	step(l, "the agent joins again and vanishes", func(t *testing.T) {
		agent.Start().Ready()
		stage.Deploy(server, agent)
		agent.Run("rove", "stop")
		same(t, "rove's exit status", agent.Process.Wait(), 0)
		agent.Run("rove", "stop", "--all")
		same(t, "containers", len(agent.PIDs("/probe", "serve"))+len(agent.PIDs("/pause")), 0)
		server.Until("to remove the absent agent", func(s adminapi.Status) bool { return len(s.Peers) == 1 })
	})

	step(l, "a second server", func(t *testing.T) {
		second.Stop()
		refused(t, errorOf(second.Try("rove", "uninstall", "--yes")), "may need this one", "--force")
		second.Start().Ready().Run("rove", "uninstall", "--yes")
		asBefore(second)
		server.Voters("server")
		gone(server, "node/second")
	})

	step(l, "the last server", func(t *testing.T) {
		server.Run("rove", "snapshot", "save")
		server.Run("rove", "uninstall", "--yes")
		asBefore(server)
		has(t, server.Run("sh", "-c", "cd "+stage.DataDir+"; rove snapshot restore --yes --token-file server/token snapshots/*"), "The snapshot is whole")
	})
}

func TestLongPackages(t *testing.T) {
	l := lab.New(t)
	checkout := filepath.Dir(lab.Bin())
	works := func(n *stage.Node, binary string) {
		l.Helper()
		// From here on the host has no rove but the installed one, and no checkout.
		n.Run("sh", "-c", `umount /run/lab/bin && { ! test -e "$0" || mount -t tmpfs none "$0"; }`, checkout)
		same(l, "the binary", n.Run("sh", "-c", "command -v rove"), binary)
		n.Run("rove", "install", "server")
		runs(n.Ready(), "first", stage.Image, "")
		same(l, "the running binary", len(n.PIDs(binary, "server")), 1)
	}

	for _, format := range []struct{ name, install, upgrade, remove string }{
		{"deb", "dpkg --force-depends -i rove_*_$(dpkg --print-architecture).deb", "dpkg --force-depends -i rove_*_$(dpkg --print-architecture).deb", "dpkg -r rove"},
		{"rpm", "rpm --nodeps -i rove-*.$(uname -m).rpm", "rpm --nodeps --reinstall rove-*.$(uname -m).rpm", "rpm -e rove"},
	} {
		step(l, "from a "+format.name, func(t *testing.T) {
			n := underSystemd(l, "from-"+format.name, "10.1.0.10")
			giveRelease(n.Host, "SHA256SUMS", "*."+format.name)
			inRelease := func(line string) string { return n.Run("sh", "-c", "cd "+release+" && "+line) }
			inRelease("sha256sum -c --ignore-missing SHA256SUMS && mkdir -p /var/lib/dpkg && " + format.install)
			has(t, n.Read("/usr/share/doc/rove/THIRD-PARTY-LICENSES.txt"), "k8s.io/kubernetes v1.", "github.com/opencontainers/runc", "libseccomp2")
			works(n, "/usr/bin/rove")

			containers, before := stage.Steady([]*stage.Node{n}), n.PIDs("/usr/bin/rove", "server")
			inRelease(format.upgrade)
			same(t, "whether the upgrade restarted rove", slices.Equal(n.Ready().PIDs("/usr/bin/rove", "server"), before), false)
			containers()

			has(t, inRelease(format.remove), "brings the node back: rove install server")
			same(t, "rove's units", n.Run("sh", "-c", "systemctl list-units --all --no-legend 'rove*'; find /etc/systemd -name 'rove*'"), "")
			same(t, "what still runs", len(n.PIDs("/usr/bin/rove"))+len(n.PIDs("/probe"))+len(n.PIDs("/pause")), 0)

			inRelease(format.install + " && rove install server")
			has(t, n.Ready().Kubectl("get", "pods"), "first")
			n.Crash()
		})
	}

	step(l, "from a clone", func(t *testing.T) {
		// The host has no network, so it builds from this machine's caches.
		caches, err := exec.Command("go", "env", "GOCACHE", "GOMODCACHE").Output()
		l.Must(err)
		cache, modules, _ := strings.Cut(strings.TrimSpace(string(caches)), "\n")
		n := underSystemd(l, "from-clone", "10.1.0.20")
		l.Must(os.CopyFS(n.Disk("/var/tmp/rove.git"), os.DirFS(filepath.Join(checkout, ".git"))))
		build := n.Host.Start("PATH="+os.Getenv("PATH"), "GOCACHE="+cache, "GOMODCACHE="+modules, "GOPROXY=off", "sh", "-c",
			`git clone -q file:///var/tmp/rove.git /var/tmp/clone && make -C /var/tmp/clone install && rm -r /var/tmp/clone /var/tmp/rove.git`)
		for deadline := time.Now().Add(30 * time.Minute); !build.Exited() && time.Now().Before(deadline); {
			time.Sleep(time.Second)
		}
		same(t, "the status of make install, which said "+build.Output(), build.Wait(), 0)
		works(n, "/usr/local/bin/rove")
	})
}
