package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"rove/internal/base/failpoint"
	"rove/internal/base/health"
	"rove/test/lab"
	"rove/test/stage"
)

func TestLongKilledWhileCreatingACluster(t *testing.T) {
	for _, point := range []string{"proposed", "etcd-started", "inserted", "read-back", "enrolled", "committed"} {
		t.Run(point, func(t *testing.T) {
			n := stage.NewNode(lab.New(t), "solo", "10.1.0.10")
			n.Env = []string{failpoint.Variable + "=bootstrap/" + point}
			same(t, "the exit status", n.Start("server").Process.Wait(), -1)
			handedOut, _ := os.ReadFile(n.Disk(stage.DataDir + "/server/token"))

			n.Env = nil
			n.Start().Ready().Apply(deployment)
			deploymentWorks(n)
			has(t, n.Token(), strings.TrimSpace(string(handedOut)))
			// The token pins the CA that pods trust, and the datastore's record is the disk's.
			ca := n.Kubectl("get", "configmap", "kube-root-ca.crt", "-o", `jsonpath={.data.ca\.crt}`) + "\n"
			has(t, n.Token(), fmt.Sprintf("K10%x::", sha256.Sum256([]byte(ca))))
			n.Voters("solo")
		})
	}
}

func TestChecksBeforeAnyChange(t *testing.T) {
	l := lab.New(t)
	n := stage.NewNode(l, "solo", "10.42.7.10")
	n.Run("rm", "-r", stage.DataDir)
	fails := func(status int, says string, command ...string) {
		l.Helper()
		refused(l, errorOf(n.Try(command...)), fmt.Sprint("exit status ", status), says, "→")
		n.Run("sh", "-c", "! ls -d /var/lib/rove || exit; ! ls -d /etc/rove")
	}

	step(l, "a refused start writes nothing", func(*testing.T) {
		fails(2, "cluster-cidr 10.42.0.0/16 overlaps this host's network 10.42.7.0/24", "rove", "server")
		n.Move("10.1.0.10")
		fails(1, "needs root", stage.AsNobody("rove", "server")...)
		fails(1, "nft is not on the PATH", "PATH=/run/lab/bin", "rove", "server")
		fails(1, "lacks the cgroup controllers", "unshare", "--mount", "sh", "-c", "mount -t tmpfs none /sys/fs/cgroup && rove server")
		fails(2, "the nearest is node-name", "rove", "server", "--node-nam", "x")
		fails(2, "an agent needs a token", "rove", "agent")
		n.Plug("eth1", "second", "10.2.0.10/24")
		fails(2, "node-iface is eth1", "rove", "server", "--node-ip", "10.1.0.10", "--node-iface", "eth1")
		squatter := n.Host.Start("probe", "serve", ":10250")
		n.Eventually("the port to be taken", func() error { return errorOf(n.Fetch("http://127.0.0.1:10250")) })
		fails(1, "port 10250", "rove", "server")
		squatter.End(syscall.SIGTERM)
	})

	step(l, "a later overlap is only reported", func(*testing.T) {
		n.Start("server").Ready()
		n.Plug("eth2", "third", "10.43.9.10/24")
		n.Reports(health.RangeOverlap, "service-cidr 10.43.0.0/16 overlaps")
		n.Stop()
		n.Start().Ready().Reports(health.RangeOverlap, "10.43.9.0/24")
	})
}

func TestControlPlaneWithoutRoot(t *testing.T) {
	l := lab.New(t)
	server := stage.NewNode(l, "brain", "10.1.0.10")
	const dir, secret = "/var/tmp/my rove", sharedSecret
	server.Env = stage.AsNobody()
	server.Start("server", "--disable-agent", "--data-dir", dir, "--write-kubeconfig", "/var/tmp/kubeconfig", "--token", secret)
	server.Run(stage.AsNobody("rove", "status", "--wait", "3m", "--data-dir", dir)...)
	has(t, server.Read(fmt.Sprintf("/proc/%d/cmdline", server.Process.PID())), "--token\x00*****")

	stage.NewNode(l, "hands", "10.1.0.20").Start("agent", "--server", server.Address, "--token", secret).Ready()
	same(t, "Nodes", server.Kubectl("--kubeconfig", "/var/tmp/kubeconfig", "get", "nodes", "-o", "name"), "node/hands")
	refused(t, errorOf(server.Try("grep", "-r", secret, dir+"/logs")), "exit status 1")
}
