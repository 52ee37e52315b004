package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rove/internal/base/health"
	"rove/internal/kube"
	"rove/internal/node/adminapi"
	"rove/test/lab"
	"rove/test/stage"
)

// watchAddresses returns a function that gives every address that a Node has shown since now.
func watchAddresses(server *stage.Node) func() []string {
	server.Helper()
	watch, err := server.PatientClient(server.Read(stage.Kubeconfig), "").CoreV1().Nodes().Watch(context.Background(), meta.ListOptions{})
	server.Must(err)
	var shown []string
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for event := range watch.ResultChan() {
			if node, ok := event.Object.(*core.Node); ok {
				shown = append(shown, kube.InternalIP(node).String())
			}
		}
	}()
	return func() []string {
		select {
		case <-ended:
			server.Fatalf("the watch of Nodes ended early")
		default:
		}
		watch.Stop()
		<-ended
		return slices.Compact(slices.Sorted(slices.Values(shown)))
	}
}

// linkedThrough waits until a node's link to a peer ends at this address.
func linkedThrough(n *stage.Node, peer, address string) {
	n.Helper()
	n.Until(fmt.Sprint("to reach ", peer, " through ", address), func(s adminapi.Status) bool {
		return slices.ContainsFunc(s.Peers, func(p adminapi.Peer) bool { return p.Name == peer && p.Via.String() == address })
	})
}

func TestTailscale(t *testing.T) {
	l := lab.New(t)
	tailnet := stage.NewTailnet(l, "lan", "10.1.0.2")
	auth := tailnet.Auth(stage.JoinKey)
	server, byFlag, byFile := stage.NewNode(l, "server", "10.1.0.10"), stage.NewNode(l, "by-flag", "10.1.0.20"), stage.NewNode(l, "by-file", "10.1.0.30")

	step(l, "bad settings are refused", func(*testing.T) {
		server.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin:/opt"}
		server.Run("ln", "-s", "/run/lab/bin/rove", "/opt/rove")
		server.Start("server", "--vpn-auth", auth).Fails(1, "the command tailscale, which is not on the PATH", "install Tailscale")
		server.Env = nil
		server.Start("server", "--vpn-auth", "name=tailscale,"+stage.JoinKey).Fails(2, "vpn-auth: a part of it is none of", "write name=tailscale,joinKey=KEY")
		server.Start("server", "--vpn-auth", auth, "--cluster-cidr", "10.42.0.0/16,fd00:42::/56").Fails(2, "IPv6 pods cannot run over Tailscale", "1280")
	})

	step(l, "the server waits for tailscaled", func(*testing.T) {
		server.Start("server", "--vpn-auth", auth).Reports(health.VPN, "waiting for tailscaled")
		server.Tailscaled()
		server.OnVPN().Ready()
	})

	shown := watchAddresses(server)
	var daemon *lab.Process
	join := []string{"agent", "--server", "10.1.0.10", "--token", server.Token()}

	step(l, "an agent joins by flag", func(*testing.T) {
		byFlag.Start(join...).Fails(1, "runs over tailscale, and this machine is not logged in", "--vpn-auth")
		daemon = byFlag.Tailscaled()
		byFlag.Start(append(join, "--vpn-auth", auth)...)
	})

	step(l, "an agent joins by file", func(*testing.T) {
		byFile.Tailscaled()
		byFile.Write("/etc/rove/vpn", tailnet.Auth("tskey-auth-wrong"))
		byFile.Start(append(join, "--vpn-auth-file", "/etc/rove/vpn")...).Reports(health.VPN, "did not log this machine in: backend error: invalid authkey")
		byFile.Write("/etc/rove/vpn", "\ufeff"+auth+"\r\n")
	})

	app := stage.Deploy(server, byFlag.OnVPN().Ready(), byFile.OnVPN().Ready())

	step(l, "pods use the VPN", func(t *testing.T) {
		same(t, "bytes between the agents' pods", server.Kubectl("exec", app.Pod(byFile), "--", "/probe", "measure", app.URLs(byFlag)[0]+"/huge"), "10485760")
		has(t, byFile.Run("ip", "link", "show", "rove0"), "mtu 1230")
		has(t, byFile.Run("bridge", "fdb", "show", "dev", "rove.vxlan"), "dst "+byFlag.Address, "dst "+server.Address)
		server.Eventually("the API's certificate", says(server.Address, certified(server, "6443")))
		byFile.Eventually("the kubelet's certificate", says(byFile.Address, certified(byFile, "10250")))
		linkedThrough(byFile, "server", "10.1.0.10")
	})

	step(l, "a LoadBalancer answers on the LAN", func(*testing.T) {
		server.Kubectl("label", "pod", app.Pod(server), "on=server")
		server.Apply(balancerYAML("shop", 80, "selector: {'on': server},"))
		neighbour := stage.NewNode(l, "neighbour", "10.1.0.99")
		neighbour.Eventually("an agent's LAN address", says("server", fetch(neighbour, "http://10.1.0.30")))
	})

	step(l, "the key is shown nowhere", func(t *testing.T) {
		for _, n := range app.Nodes {
			everything := n.Process.Output() + n.Run("sh", "-c", "cat /proc/[0-9]*/cmdline "+stage.DataDir+"/logs/*; true") + server.Kubectl("get", "nodes", "-o", "yaml")
			if strings.Contains(everything, stage.JoinKey) {
				t.Fatalf("%s shows the key", n.Name)
			}
		}
	})

	step(l, "tailscaled restarts", func(*testing.T) {
		steady := stage.Steady(app.Nodes, "etcd", "kube-apiserver")
		tailnet.TrustMembers()
		daemon.End(syscall.SIGTERM)
		byFlag.Reports(health.VPN, "waiting for tailscaled")
		byFlag.Tailscaled()
		app.Recover(server)
		steady()
	})

	step(l, "a machine that is logged in", func(t *testing.T) {
		// A machine that is logged in needs no key, nor even the setting, and its preferences stay.
		byFile.Run("tailscale", "set", "--advertise-routes=192.168.9.0/24")
		preferences := byFile.Run("tailscale", "debug", "prefs")
		byFile.Stop()
		byFile.Start("agent", "--node-ip", "10.1.0.30").Fails(2, "the VPN gives this node "+byFile.Address, "leave node-ip and node-iface out")
		byFile.Start("agent").Ready()
		app.Recover(server)
		same(t, "preferences", byFile.Run("tailscale", "debug", "prefs"), preferences)
	})

	step(l, "Nodes only ever showed the VPN", func(t *testing.T) {
		want := []string{server.Address, byFlag.Address, byFile.Address}
		slices.Sort(want)
		same(t, "addresses that Nodes ever showed", fmt.Sprint(shown()), fmt.Sprint(want))
	})
}

func TestTailscaleKeyExpiry(t *testing.T) {
	l := lab.New(t)
	tailnet := stage.NewTailnet(l, "lan", "10.1.0.2")
	n := stage.NewNode(l, "server", "10.1.0.10")
	n.Tailscaled()
	n.Start("server", "--disable-agent", "--vpn-auth", tailnet.Auth(stage.JoinKey)).OnVPN().Ready()
	n.Run("tailscale", "set", "--advertise-routes=192.168.8.0/24,192.168.9.0/24", "--hostname=renamed", "--shields-up")
	n.Stop()

	tailnet.ExpireKeys()
	status := outputOf(n, "tailscale", "status", "--json")
	n.Eventually("the key to expire", says(`"BackendState": "NeedsLogin"`, status))
	n.Start()
	n.Eventually("rove to log in again", says(`"BackendState": "Running"`, status))
	n.Ready()
	has(t, n.Run("tailscale", "debug", "prefs"), "192.168.8.0/24", "192.168.9.0/24", `"Hostname": "renamed"`, `"ShieldsUp": true`)
}

func TestLongTailscaleAcrossNATs(t *testing.T) {
	l := lab.New(t)
	auth := stage.NewTailnet(l, "internet", "198.51.100.2").Auth(stage.JoinKey)
	l.Router("east-router", map[string]string{"internet": "198.51.100.10/24", "east": "192.168.1.1/24"}).NAT(lab.NAT{Outside: "internet"})
	l.Router("west-router", map[string]string{"internet": "198.51.100.20/24", "west": "192.168.2.1/24"}).NAT(lab.NAT{Outside: "internet"})
	at := func(name, site, address string) *stage.Node {
		n := stage.NewNode(l, name, "").Connect(site, address)
		n.Tailscaled()
		return n
	}
	s1 := at("s1", "east", "192.168.1.11").Start("server", "--vpn-auth", auth).OnVPN().Ready()
	s2 := at("s2", "east", "192.168.1.12").Join("server", s1, "--vpn-auth", auth).OnVPN().Ready()
	s3 := at("s3", "west", "192.168.2.13").Join("server", s1, "--vpn-auth", auth).OnVPN().Ready()
	agent := at("agent", "west", "192.168.2.20").Join("agent", s1, "--vpn-auth", auth).OnVPN().Ready()
	s3.Voters("s1", "s2", "s3")
	app := stage.Deploy(s1, s2, s3, agent)

	step(l, "links take a LAN where there is one", func(*testing.T) {
		linkedThrough(s2, "s1", "192.168.1.11")
		linkedThrough(agent, "s3", "192.168.2.13")
		linkedThrough(agent, "s1", s1.Address)
	})

	step(l, "the agent's LAN address changes", func(t *testing.T) {
		steady := stage.Steady([]*stage.Node{agent}, "kubelet")
		agent.Renumber("eth0", "192.168.2.21/24", "192.168.2.1")
		t.Logf("after the agent's LAN address changed: %+v", app.Recover(s1, s2, s3))
		steady()
	})
}
