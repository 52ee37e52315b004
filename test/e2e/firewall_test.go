package e2e

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"rove/internal/host/firewall"
	"rove/internal/node/adminapi"
	"rove/test/lab"
	"rove/test/stage"
)

// iptablesPolicy denies by a last rule, as Red Hat's does, and by policy. It has not even the usual first rules.
const iptablesPolicy = `*filter
:INPUT ACCEPT [0:0]
:FORWARD DROP [0:0]
:OUTPUT ACCEPT [0:0]
-A INPUT -p tcp --dport 22 -j ACCEPT
-A INPUT -j REJECT --reject-with icmp-host-prohibited
COMMIT
`

// nftablesPolicy denies in every direction.
const nftablesPolicy = `table inet filter
delete table inet filter
table inet filter {
	chain input {
		type filter hook input priority filter; policy drop;
		ct state invalid drop
		ct state established,related accept
		iif lo accept
		tcp dport 22 accept
		counter reject with icmpx admin-prohibited
	}
	chain forward { type filter hook forward priority filter; policy drop; }
	chain output { type filter hook output priority filter; policy drop; }
}
`

const frontYAML = `
apiVersion: v1
kind: Service
metadata: {name: front}
spec: {type: LoadBalancer, selector: {app: web}, ports: [{port: 8000, targetPort: 8080}]}
`

// walled is a server and an agent with firewalls, and a machine on their LAN that is no member.
type walled struct {
	*lab.Lab
	server, agent, stranger *stage.Node
	app                     *stage.App
}

func newWalled(t *testing.T) *walled {
	l := lab.New(t)
	stage.Routed(l)
	w := &walled{Lab: l, server: stage.NewNode(l, "server", "10.1.0.10"), agent: stage.NewNode(l, "agent", "10.1.0.20"), stranger: stage.NewNode(l, "stranger", "10.1.0.99")}
	t.Cleanup(func() {
		if !t.Failed() {
			return
		}
		for _, n := range []*stage.Node{w.server, w.agent} {
			text, _ := n.Try("sh", "-c", "rove status; iptables -S; iptables-legacy -S; nft list table inet filter; true")
			t.Logf("%s:\n%s", n.Name, text)
		}
	})
	return w
}

// firewallOf waits until a node reports the firewall, with this text among its rules.
func firewallOf(n *stage.Node, name, text string) (found firewall.Report) {
	n.Helper()
	n.Until("the firewall "+name+" with "+text, func(s adminapi.Status) bool {
		return slices.ContainsFunc(s.Firewalls, func(r firewall.Report) bool {
			found = r
			return r.Name == name && strings.Contains(strings.Join(append(r.Added, r.Needed...), "\n"), text)
		})
	})
	return found
}

func runAll(n *stage.Node, commands []string) {
	n.Helper()
	if len(commands) == 0 {
		n.Fatalf("%s prints no command", n.Name)
	}
	n.Run("sh", "-ec", strings.Join(commands, "\n"))
}

func connects(from, to *stage.Node, port string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	conn, err := from.Dial(ctx, "tcp", net.JoinHostPort(to.Address, port))
	if err != nil {
		return err
	}
	return conn.Close()
}

func (w *walled) closed(n *stage.Node, port string) {
	w.Helper()
	if connects(w.stranger, n, port) == nil {
		w.Fatalf("port %s of %s is open to a stranger", port, n.Name)
	}
}

// join opens the server's port as token create says, and starts the agent and the application.
func (w *walled) join() {
	w.Helper()
	w.closed(w.server, "6443")
	command := w.server.Run("sh", "-c", "rove token create 2>/var/tmp/advice")
	if !strings.HasPrefix(command, "rove agent ") || strings.Contains(command, "\n") {
		w.Fatalf("token create prints more than a command: %s", command)
	}
	runAll(w.server, strings.Split(w.server.Run("grep", "^  ", "/var/tmp/advice"), "\n"))
	w.agent.Start(strings.Fields(command)[1:]...).Ready()
	w.server.Apply(frontYAML)
	w.app = stage.Deploy(w.server, w.agent)
}

func (w *walled) works() {
	w.Helper()
	w.app.Recover(w.server)
}

// servesFront waits until the LoadBalancer at a node's address has led a client to the pods on both nodes.
func (w *walled) servesFront(n *stage.Node) {
	w.Helper()
	seen := map[string]bool{}
	w.Eventually("the LoadBalancer on "+n.Name, func() error {
		name, err := w.stranger.Fetch("http://" + n.Address + ":8000")
		if err != nil {
			return err
		}
		if seen[name] = true; len(seen) < 2 {
			return fmt.Errorf("only the pod on %s has answered", name)
		}
		return nil
	})
}

// opensFront checks that the LoadBalancer on a node is closed until the printed commands have run.
func (w *walled) opensFront(n *stage.Node, name string) {
	w.Helper()
	w.Eventually("the LoadBalancer's rules", says(n.Address, outputOf(n, "nft", "list", "map", "ip", "kube-proxy", "service-ips")))
	w.closed(n, "8000")
	commands := firewallOf(n, name, "rove0").OpenLoadBalancers
	runAll(n, commands)
	has(w, n.Run("sh", "-c", "rove status || true"), commands...)
	w.servesFront(n)
}

func (w *walled) movesAllAtOnce() {
	w.Helper()
	stage.Moves{w.server: "10.1.0.11", w.agent: "10.1.0.21"}.Running()
	w.Logf("after every node moved: %+v", w.app.Recover(w.server))
	w.closed(w.server, "6443")
}

func TestDefaultDenyFirewalls(t *testing.T) {
	w := newWalled(t)
	server, agent := w.server, w.agent
	loadIptables := func(program string) { w.Must(errorOf(server.Feed(iptablesPolicy, program+"-restore"))) }
	loadNftables := func() { w.Must(errorOf(agent.Feed(nftablesPolicy, "nft", "-f", "-"))) }
	listNftables := func() string { return agent.Run("nft", "--stateless", "list", "table", "inet", "filter") }
	loadIptables("iptables")
	loadNftables()
	iptablesBefore, nftablesBefore := server.Run("iptables", "-S"), listNftables()

	step(w.Lab, "a node joins once the port is opened, and pods work", func(t *testing.T) {
		server.Start("server").Ready()
		w.join()
		has(t, server.Process.Output(), "Added to iptables:", "-i rove0 -j ACCEPT")
		has(t, agent.Run("rove", "status", "--wait", "60s"), "Firewall: nftables inet filter", `rove-forward: iifname "rove.vxlan" accept`)
	})
	step(w.Lab, "a LoadBalancer is closed until it is opened", func(*testing.T) {
		w.opensFront(server, "iptables")
		w.opensFront(agent, "nftables inet filter")
	})
	step(w.Lab, "the rules return after a reload, which closes the API again", func(*testing.T) {
		loadIptables("iptables")
		loadNftables()
		w.works()
		w.closed(server, "6443")
		w.closed(agent, "8000")
	})
	step(w.Lab, "every node moves at once", func(*testing.T) { w.movesAllAtOnce() })
	step(w.Lab, "a legacy policy is switched on, and the agent moves to another subnet", func(*testing.T) {
		loadIptables("iptables-legacy")
		firewallOf(server, "iptables-legacy", "rove0")
		stage.Moves{agent: "10.2.0.20"}.Running()
		w.works()
	})
	step(w.Lab, "in manual mode the printed rules are all that is needed", func(t *testing.T) {
		agent.Stop()
		agent.Start(append(agent.Args, "--firewall", "manual")...)
		needed := firewallOf(agent, "nftables inet filter", "nft 'insert rule inet filter forward iifname").Needed
		same(t, "the table", listNftables(), nftablesBefore)
		if w.app.Traffic() == nil {
			t.Fatal("pods get through with no rule")
		}
		runAll(agent, needed)
		agent.Ready()
		w.works()
	})
	step(w.Lab, "uninstalling takes away rove's rules, and no others", func(t *testing.T) {
		byHand := listNftables()
		agent.Run("rove", "uninstall", "--yes")
		same(t, "the agent's table", listNftables(), byHand)
		server.Run("rove", "uninstall", "--yes")
		same(t, "iptables", server.Run("iptables", "-S"), iptablesBefore)
		same(t, "legacy iptables", server.Run("iptables-legacy", "-S"), iptablesBefore)
	})
}

// installFirewalls gives hosts the ufw and firewalld that make has fetched, switched off. They can neither load a
// module nor change a setting in the kernel that all hosts share.
func installFirewalls(nodes ...*stage.Node) {
	for _, n := range nodes {
		n.Run("sh", "-ec", `
			mkdir /var/tmp/firewalls
			cd /var/tmp/firewalls
			for deb in /run/lab/bin/firewalls/*.deb; do dpkg-deb --extract $deb .; done
			cp -a etc usr /
			cp -a lib/ufw /usr/lib
			cp usr/share/ufw/ufw.conf usr/share/ufw/iptables/*.rules /etc/ufw
			: >/etc/ufw/sysctl.conf
			ln -sf /bin/true /usr/sbin/modprobe
			rm -f /usr/share/dbus-1/system-services/*`)
	}
}

func TestLongUFW(t *testing.T) {
	w := newWalled(t)
	server, agent := w.server, w.agent
	state := func(n *stage.Node) string {
		return n.Run("sh", "-c", "cat /etc/ufw/user.rules /etc/ufw/user6.rules; iptables -S; ip6tables -S")
	}
	installFirewalls(server, agent)
	server.Run("sh", "-ec", "ufw enable; ufw allow 22/tcp; ufw allow proto udp to 0.0.0.0/0 port 8472; ufw reload")
	before := state(server)

	step(w.Lab, "a node joins once the port is opened", func(t *testing.T) {
		server.Start("server").Ready()
		firewallOf(server, "ufw", "rove0")
		w.join()
		server.Run("ufw", "delete", "allow", "6443/tcp")
		t.Log(server.Run("rove", "status"), "\n", server.Run("ufw", "status"))
	})
	step(w.Lab, "ufw is switched on under a running node", func(t *testing.T) {
		agent.Run("sh", "-ec", "ufw default deny outgoing; ufw enable; ufw allow 22/tcp")
		firewallOf(agent, "ufw", "rove0")
		w.works()
		has(t, agent.Run("ufw", "status"), "22/tcp", "# rove")
	})
	step(w.Lab, "a LoadBalancer is closed until it is opened", func(*testing.T) {
		w.opensFront(server, "ufw")
		server.Run("ufw", "route", "delete", "allow", "to", "10.42.0.0/16")
	})
	step(w.Lab, "every node moves after a reload", func(*testing.T) {
		server.Run("ufw", "reload")
		w.movesAllAtOnce()
	})
	step(w.Lab, "uninstalling leaves ufw as it was", func(t *testing.T) {
		agent.Run("rove", "uninstall", "--yes")
		if left := state(agent); strings.Contains(strings.ToLower(left), "rove") || strings.Contains(left, "6443") {
			t.Fatalf("rules are left:\n%s", left)
		}
		server.Run("rove", "uninstall", "--yes")
		same(t, "ufw", state(server), before)
	})
}

// startFirewalld starts it on a message bus of the host's own.
func startFirewalld(n *stage.Node) {
	n.Helper()
	n.Run("mkdir", "-p", "/run/dbus")
	n.Host.Start("dbus-daemon", "--system", "--nofork", "--nopidfile")
	n.Eventually("the message bus", func() error { return errorOf(n.Try("test", "-S", "/run/dbus/system_bus_socket")) })
	daemon := n.Host.Start("firewalld", "--nofork", "--nopid")
	n.Eventually("firewalld", func() error {
		if _, err := n.Try("firewall-cmd", "--state"); err != nil {
			return errors.Join(err, errors.New(daemon.Output()))
		}
		return nil
	})
}

func TestLongFirewalld(t *testing.T) {
	w := newWalled(t)
	server, agent := w.server, w.agent
	state := func(n *stage.Node) string {
		return n.Run("sh", "-c", "firewall-cmd --list-all-zones; firewall-cmd --permanent --list-all-zones")
	}
	installFirewalls(server, agent)
	startFirewalld(server)

	step(w.Lab, "a node joins once the port is opened", func(t *testing.T) {
		server.Start("server").Ready()
		firewallOf(server, "firewalld", "rove0")
		w.join()
		server.Run("firewall-cmd", "--permanent", "--remove-port=6443/tcp")
		t.Log(server.Run("rove", "status"))
	})
	step(w.Lab, "firewalld starts under a running node, beside Docker's policy", func(*testing.T) {
		agent.Run("iptables", "-P", "FORWARD", "DROP")
		startFirewalld(agent)
		firewallOf(agent, "firewalld", "rove0")
		w.works()
		w.servesFront(agent)
	})
	step(w.Lab, "every node moves after a reload", func(*testing.T) {
		server.Run("firewall-cmd", "--reload")
		agent.Run("firewall-cmd", "--reload")
		w.works()
		w.movesAllAtOnce()
	})
	step(w.Lab, "uninstalling takes away rove's rules, and no others", func(t *testing.T) {
		for _, n := range []*stage.Node{agent, server} {
			n.Run("firewall-cmd", "--add-port=6443/udp")
			n.Run("rove", "uninstall", "--yes")
			after := state(n)
			n.Run("sh", "-ec", "firewall-cmd --reload; firewall-cmd --add-port=6443/udp")
			same(t, "firewalld on "+n.Name, after, state(n))
		}
		same(t, "iptables", agent.Run("iptables", "-S"), "-P INPUT ACCEPT\n-P FORWARD DROP\n-P OUTPUT ACCEPT")
	})
}
