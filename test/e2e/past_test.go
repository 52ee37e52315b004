package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"rove/internal/base/health"
	"rove/internal/node/adminapi"
	"rove/test/lab"
	"rove/test/stage"
)

const flannelConfig = `{"name": "cbr0", "cniVersion": "1.0.0", "plugins": [{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
	"ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}`

// k3sLeftovers are the devices, routes and rules that stay when k3s is only stopped. Its pod ranges are rove's too.
const k3sLeftovers = `
ip link add cni0 up type bridge
ip address add 10.42.1.1/24 dev cni0
ip link add flannel.1 up type vxlan id 1 dstport 8472 nolearning
ip address add 10.42.1.0/32 dev flannel.1
ip route add 10.42.2.0/24 via 10.42.2.0 dev flannel.1 onlink
ip route add 10.42.0.0/24 via 10.1.0.99
iptables -t nat -N KUBE-SERVICES
iptables -t nat -A KUBE-SERVICES -d 10.43.0.10 -p udp -j DNAT --to-destination 10.42.1.99
iptables -t nat -A PREROUTING -m comment --comment "kubernetes service portals" -j KUBE-SERVICES
`

// vpnLikeTailscale routes the cluster's ranges into a tunnel that leads nowhere.
const vpnLikeTailscale = `
ip link add vpn0 up type veth peer name vpn1
ip link set vpn1 up
ip route add 10.42.0.0/15 dev vpn0 table 52
ip rule add priority 5270 lookup 52
`

// vpnLikeWGQuick takes everything that the main table has no route of its own for. With no priority, its rules go
// ahead of all that there are.
const vpnLikeWGQuick = `
ip route add default dev vpn0 table 51820
ip rule add not fwmark 51820 table 51820
ip rule add table main suppress_prefixlength 0
`

// blockedBy waits until a node is not ready, for this reason.
func blockedBy(n *stage.Node, code health.Code, text string) {
	n.Helper()
	n.Until(fmt.Sprintf("to be blocked by %s with %q", code, text), func(s adminapi.Status) bool {
		return !s.Ready && slices.ContainsFunc(s.Conditions, func(c health.Condition) bool { return c.Code == code && strings.Contains(c.Message, text) })
	})
}

func TestHostsWithAPast(t *testing.T) {
	l := lab.New(t)
	server := stage.NewNode(l, "server", "10.1.0.10").Start("server", "--disable", "traefik,metrics-server")
	agent := stage.NewNode(l, "agent", "10.1.0.20")
	const flannel, multus = "/etc/cni/net.d/10-flannel.conflist", "/etc/cni/net.d/00-multus.conflist"
	agent.Write(flannel, flannelConfig)
	agent.Run("sh", "-ec", k3sLeftovers+vpnLikeTailscale+"mount -o remount,bind,noexec /var")
	var app *stage.App

	step(l, "another VXLAN device is named", func(*testing.T) {
		agent.Run("ip", "link", "add", "cilium_vxlan", "up", "type", "vxlan", "id", "7", "dstport", "8472")
		agent.Join("agent", server).Fails(1, "in use by the device cilium_vxlan", "ip link delete cilium_vxlan")
		agent.Run("ip", "link", "delete", "cilium_vxlan")
	})

	step(l, "pods work after k3s, beside a VPN, on a noexec var", func(t *testing.T) {
		app = stage.Deploy(server.Ready(), agent.Start().Ready())
		has(t, app.URLs(agent)[0], "//10.42.1.")
		has(t, agent.Process.Output(), "10-flannel.conflist.before-rove", "Deleted the device cni0", "Deleted the device flannel.1")
		has(t, agent.Run("findmnt", "--noheadings", "--output", "OPTIONS", "--target", stage.DataDir), "noexec")
		has(t, agent.Run("rove", "crictl", "pods"), app.Pod(agent))
	})

	step(l, "a VPN starts later", func(t *testing.T) {
		agent.Run("sh", "-ec", vpnLikeWGQuick+"ip route add 10.42.0.0/16 dev vpn0 table 9; ip rule add lookup 9")
		app.Await()
		has(t, agent.Run("ip", "route", "get", "198.51.100.1"), "dev vpn0")
		agent.Run("sh", "-ec", "ip route flush table 51820")
	})

	step(l, "what cannot be overruled is named", func(*testing.T) {
		agent.Run("sh", "-ec", "ip rule add priority 1 lookup 52; ip route add blackhole 10.42.0.64/26")
		agent.Write(flannel, flannelConfig)
		blockedBy(agent, health.RouteConflict, "to table 52")
		blockedBy(agent, health.RouteConflict, "route to 10.42.0.64/26 hides the pods of 10.42.0.0/24")
		blockedBy(agent, health.OtherCNI, flannel)
		agent.Run("sh", "-ec", "ip rule del priority 1; ip route del 10.42.0.64/26; rm "+flannel)
	})

	step(l, "an add-on builds on the network, and pods outlast a stop", func(*testing.T) {
		// As Multus does, it goes first and calls rove's plugins. Its MTU shows that it was used.
		agent.Write(multus, strings.Replace(agent.Read("/etc/cni/net.d/10-rove.conflist"), `"mtu": 1450`, `"mtu": 1400`, 1))
		agent.Stop()
		agent.Eventually("pod traffic", app.Traffic)
		agent.Start().Ready()
		server.Kubectl("run", "chained", "--image", stage.Image, "--overrides", `{"spec": {"nodeName": "agent"}}`, "serve", ":8080")
		agent.Eventually("a pod of the add-on's", says("mtu 1400", outputOf(agent, "ip", "link", "show", "master", "rove0")))
	})

	// The laptop shares its connection, as NetworkManager's hotspot does: it is the gateway, and the one to log in from.
	laptop := &stage.Node{Host: l.Host("laptop").Plug("eth0", "hotspot", "")}
	for _, n := range []*stage.Node{laptop, server, agent} {
		n.Host.Start("NODE="+n.Name, "probe", "serve", ":8080")
	}
	reachedOn := func(n *stage.Node, address string, bits int) {
		l.Helper()
		gateway := lab.Gateway(fmt.Sprint(address, "/", bits))
		laptop.Renumber("eth0", fmt.Sprint(gateway, "/", bits), "")
		n.Patch("eth0", "hotspot")
		n.Renumber("eth0", fmt.Sprint(address, "/", bits), "")
		n.Run("ip", "route", "replace", "default", "via", gateway, "dev", "eth0")
		laptop.Eventually(n.Name+" to answer at "+address, says(gateway, fetch(laptop, stage.PodURL(address)+"/caller")))
	}

	step(l, "a LAN in the Service range", func(*testing.T) {
		reachedOn(server, "10.43.0.57", 24)
		server.Reports(health.RangeOverlap, "10.43.0.0/24")
		server.Eventually("a pod to reach the API", func() error { return errorOf(app.Ask(server, "/api")) })
	})

	step(l, "a LAN in the node's own pod range", func(*testing.T) {
		reachedOn(server, "10.42.0.57", 24)
		server.Eventually("the gateway", says("laptop", fetch(server, stage.PodURL("10.42.0.1"))))
		blockedBy(server, health.RouteConflict, "10.42.0.0/24 on eth0 hides the pods")
	})

	step(l, "the move back", func(*testing.T) {
		server.MoveTo("lan", "10.1.0.10")
		server.Ready()
		app.Await()
	})

	step(l, "moves while rove is stopped", func(*testing.T) {
		server.Stop()
		reachedOn(server, "10.42.0.58", 24)
		reachedOn(server, "10.42.7.58", 16)
		reachedOn(server, "10.43.7.58", 16)
		server.Patch("eth0", "lan")
	})

	step(l, "a move after rove was killed", func(*testing.T) {
		agent.Process.End(syscall.SIGKILL)
		agent.Run("ip", "route", "flush", "table", "52")
		reachedOn(agent, "10.42.0.59", 24)
	})

	step(l, "uninstalling puts the host back", func(t *testing.T) {
		agent.Run("rove", "uninstall", "--yes")
		same(t, "the former network's configuration", agent.Read(flannel), flannelConfig)
		same(t, "rove's rules, routes and mounts", agent.Run("sh", "-c", "(ip rule; ip route show table all; cat /proc/mounts) | grep -e 6443 -e 'to 10.4' -e /rove/; true"), "")
	})
}
