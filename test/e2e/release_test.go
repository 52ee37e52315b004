package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"rove/test/lab"
	"rove/test/stage"
)

// release is where a host has its copies of what make dist made.
const release = "/var/tmp/dist"

// giveRelease copies the files of dist/ that match to a host, which has its own /tmp and /var.
func giveRelease(h *lab.Host, patterns ...string) {
	h.Helper()
	h.Must(os.MkdirAll(h.Disk(release), 0o755))
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(filepath.Join(lab.Bin(), "../dist", pattern))
		if paths == nil {
			h.Fatalf("there is no dist/%s: run make dist", pattern)
		}
		h.Must(exec.Command("cp", append(paths, h.Disk(release))...).Run())
	}
}

// withoutTools takes rove and kubectl off a host's PATH.
func withoutTools(n *stage.Node) *stage.Node {
	n.Helper()
	n.Run("sh", "-c", "umount /run/lab/bin && rm -f /usr/bin/kubectl /usr/local/bin/kubectl")
	return n
}

// underOpenRC gives a host Debian's OpenRC, with none of the machine's services, and takes it to the default runlevel.
func underOpenRC(n *stage.Node) *stage.Node {
	n.Helper()
	n.Run("sh", "-ec", `for deb in /run/lab/bin/openrc/*.deb; do dpkg-deb --fsys-tarfile $deb | tar -x -C /usr --exclude ./etc --exclude ./usr; done
		rm -rf /etc/init.d /etc/runlevels /etc/rc?.d
		mkdir -p /etc/init.d /run/openrc
		for level in sysinit boot default shutdown; do mkdir -p /etc/runlevels/$level; done
		touch /etc/rc.conf /run/openrc/softlevel
		openrc default`)
	return n
}

func TestLongInstallScript(t *testing.T) {
	l := lab.New(t)
	web := l.Host("web").Plug("eth0", "lan", "10.1.0.5/24")
	giveRelease(web, "install.sh", "SHA256SUMS", "*-linux-"+runtime.GOARCH+".gz")
	web.Run("sh", "-ec", `cd "$0" && mkdir damaged && cp install.sh SHA256SUMS damaged && for gz in *.gz; do head -c 9999 $gz >damaged/$gz; done`, release)
	web.Start("busybox", "httpd", "-f", "-p", "80", "-h", release)
	const url = "http://10.1.0.5"
	// script runs it as the manual says, with these variables and arguments.
	script := func(n *stage.Node, variables []string, args ...string) (string, error) {
		line := []string{"sh", "-c", `curl -fsS $INSTALL_ROVE_FROM/install.sh | sh -s - "$@" 2>&1`, "sh"}
		return n.Try(slices.Concat([]string{"INSTALL_ROVE_FROM=" + url, "TMPDIR=/var/tmp"}, variables, line, args)...)
	}
	mustScript := func(n *stage.Node, variables []string, args ...string) string {
		l.Helper()
		output, err := script(n, variables, args...)
		if err != nil {
			l.Fatalf("%v: %s", err, output)
		}
		return output
	}
	server := withoutTools(withShell(underSystemd(l, "server", "10.1.0.10")))
	agent := withoutTools(underOpenRC(withShell(stage.NewNode(l, "agent", "10.1.0.20"))))
	server.Eventually("the web server", func() error { return errorOf(server.Fetch(url + "/SHA256SUMS")) })
	traces := func(n *stage.Node) string {
		return n.Run("sh", "-c", "ls -A /usr/local/bin /etc/rove /etc/init.d /etc/runlevels/default 2>&1; true")
	}
	untouched := traces(agent)

	step(l, "what is wrong is refused", func(t *testing.T) {
		for variable, want := range map[string]string{
			"INSTALL_ROVE_FROM=" + url + "/damaged": "wrong checksum",
			"INSTALL_K3S_VERSION=v1.30.2+k3s1":      "names a release of k3s",
			"INSTALL_K3S_BIN_DIR=/opt/bin":          "installs itself in /usr/local/bin",
			"INSTALL_K3S_SKIP_BEGIN=true":           "INSTALL_K3S_SKIP_BEGIN is unknown",
			"INSTALL_K3S_SKIP_DOWNLOAD=true":        "there is no rove",
			"INSTALL_K3S_EXEC=--node-label 'a=b":    "quote that is not closed",
			"INSTALL_K3S_EXEC=--no-such-flag":       "no setting",
		} {
			if output, err := script(agent, []string{variable}); err == nil || !strings.Contains(output, want) {
				t.Errorf("%s: want a failure with %q, got %v: %s", variable, want, err, output)
			}
			same(t, "the host after "+variable, traces(agent), untouched)
		}
	})

	step(l, "words stay text, and secrets leave the arguments", func(t *testing.T) {
		agent.Run("sh", "-c", `printf %s "$0" >/usr/local/bin/rove && chmod +x /usr/local/bin/rove`, "#!/bin/sh\nprintf '[%s]' \"$@\"; echo; env\n")
		output := mustScript(agent, []string{
			"INSTALL_K3S_BIN_DIR_READ_ONLY=true", "INSTALL_K3S_SKIP_ENABLE=true", "INSTALL_K3S_CHANNEL=latest", "K3S_DATA_DIR=/srv/a b",
			`INSTALL_K3S_EXEC=server --kubelet-arg="a=it's <5%" --node-label $(id) * --agent-token='one two' \` + "\n --debug",
		}, "-t", "it's $secret", "--tls-san", "x y")
		has(t, output, "[install][server][--no-enable][--kubelet-arg=a=it's <5%][--node-label][$(id)][*][--debug][--tls-san][x y]\n",
			"ROVE_TOKEN=it's $secret", "ROVE_AGENT_TOKEN=one two", "ROVE_DATA_DIR=/srv/a b", "INSTALL_K3S_CHANNEL has no effect")
		agent.Run("rm", "/usr/local/bin/rove")
	})

	join := []string{"K3S_URL=https://10.1.0.10:6443", "K3S_TOKEN=" + sharedSecret}
	var app *stage.App
	step(l, "a server under systemd, and an agent under OpenRC", func(t *testing.T) {
		output := mustScript(server, []string{"K3S_TOKEN=" + sharedSecret, "INSTALL_K3S_EXEC=--disable metrics-server --node-label room=cupboard", "K3S_NONSENSE=1"})
		has(t, output, "right checksum", "systemctl restart", "Linked /usr/local/bin/kubectl", "NONSENSE")
		has(t, mustScript(agent, join), "rc-update add rove default", "rc-service rove restart")
		app = stage.Deploy(server.Ready(), agent.Ready())
		has(t, server.Run("kubectl", "get", "nodes", "-l", "room=cupboard"), "server")
	})

	step(l, "again, from a folder", func(t *testing.T) {
		steady := stage.Steady(app.Nodes, "/usr/local/bin/rove")
		giveRelease(agent.Host, "install.sh", "SHA256SUMS", "*-linux-"+runtime.GOARCH+".gz")
		has(t, agent.Run(append(join, "TMPDIR=/var/tmp", "sh", release+"/install.sh")...), "installed with these settings already")
		steady()
	})

	step(l, "OpenRC starts it again after a crash, and not after a stop", func(t *testing.T) {
		containers := stage.Steady(app.Nodes)
		agent.Signal(agent.PIDs("/usr/local/bin/rove", "agent")[0], syscall.SIGSEGV)
		agent.Eventually("the crash", says("SIGSEGV", outputOf(agent, "cat", "/var/log/rove.log")))
		agent.Ready().Run("rove", "stop")
		has(t, agent.Run("sh", "-c", "rc-service rove status; true"), "stopped")
		agent.Run("openrc", "default")
		agent.Ready()
		app.Await()
		containers()
	})

	step(l, "OpenRC's shutdown stops the pods", func(*testing.T) {
		parted := leaveTaker(server, agent)
		agent.Run("openrc", "shutdown")
		parted("hook signal dns")
		agent.Run("openrc", "default")
		agent.Ready()
		app.Await()
	})

	step(l, "uninstalling under OpenRC", func(t *testing.T) {
		agent.Run("rove", "uninstall", "--yes", "--purge")
		same(t, "the host", traces(agent), untouched)
		same(t, "what still runs", len(agent.PIDs("supervise-daemon"))+len(agent.PIDs("/pause")), 0)
	})

	step(l, "systemd's shutdown stops the pods of a stopped rove", func(*testing.T) {
		parted := leaveTaker(server, server)
		containers := stage.Steady([]*stage.Node{server})
		server.Run("rove", "stop")
		containers()
		server.Run("systemctl", "start", "shutdown.target")
		parted("hook signal dns")
	})
}
