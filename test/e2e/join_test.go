package e2e

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"rove/internal/base/health"
	"rove/internal/cli/doctor"
	"rove/internal/node/adminapi"
	"rove/test/lab"
	"rove/test/stage"
)

// pair starts a server and an agent on one LAN.
func pair(l *lab.Lab) (server, agent *stage.Node) {
	server = stage.NewNode(l, "server", "10.1.0.10").Start("server")
	agent = stage.NewNode(l, "agent", "10.1.0.20").Join("agent", server)
	return server.Ready(), agent.Ready()
}

// certified returns the addresses in the certificate that a node serves on a port.
func certified(n *stage.Node, port string) func() (string, error) {
	return func() (string, error) {
		raw, err := n.Dial(context.Background(), "tcp", "127.0.0.1:"+port)
		if err != nil {
			return "", err
		}
		defer raw.Close()
		conn := tls.Client(raw, &tls.Config{InsecureSkipVerify: true})
		if err := conn.Handshake(); err != nil {
			return "", err
		}
		return fmt.Sprint(conn.ConnectionState().PeerCertificates[0].IPAddresses), nil
	}
}

func TestSecondInterface(t *testing.T) {
	l := lab.New(t)
	const virtual = "192.168.56.100"
	var nodes []*stage.Node
	for i, name := range []string{"server", "first", "second"} {
		n := stage.NewNode(l, name, "").Connect("nat"+fmt.Sprint(i), "10.0.2.15")
		n.Address = fmt.Sprint("192.168.56.1", i)
		n.Plug("eth1", "cluster", n.Address+"/24")
		nodes = append(nodes, n)
	}
	server := nodes[0]
	server.Run("ip", "address", "add", virtual+"/32", "dev", "eth1")
	nodes[1].Run("ip", "address", "add", "192.168.56.101/24", "dev", "eth1")
	server.Start("server").Ready()
	for _, agent := range nodes[1:] {
		agent.Start("agent", "--server", virtual, "--token", server.Token())
	}
	stage.Deploy(nodes...).Recover()

	for _, n := range nodes {
		n.Eventually("the kubelet's certificate", says("["+n.Address+"]", certified(n, "10250")))
		has(t, n.Run("rove", "status", "--wait", "90s"), n.Address+" on eth1: this node and its peers reach each other on it")
		refused(t, errorOf(n.Try("grep", "-E", `(to|address)=192.168.56.10[01] `, stage.DataDir+"/logs/rove.log")), "exit status 1")
	}
	server.Eventually("the API's certificate", says(server.Address, certified(server, "6443")))
	has(t, nodes[1].Run("bridge", "fdb", "show", "dev", "rove.vxlan"), "dst "+server.Address+" ", "dst "+nodes[2].Address+" ")
	// Only the first server ever had to guess.
	same(t, "Nodes that moved", server.Kubectl("get", "events", "--field-selector", "reason=Moved", "-o", "jsonpath={..involvedObject.name}"), "server")
}

func TestAnyOrder(t *testing.T) {
	l := lab.New(t)
	const secret = sharedSecret
	server, agent := stage.NewNode(l, "server", "10.1.0.10"), stage.NewNode(l, "agent", "10.1.0.20")
	proxy := l.Host("proxy").Plug("eth0", "lan", "10.1.0.66/24")
	asked := proxy.Start("probe", "proxy", ":3128")
	server.Env = []string{"HTTP_PROXY=http://10.1.0.66:3128", "HTTPS_PROXY=http://10.1.0.66:3128"}
	agent.Env = server.Env
	var app *stage.App

	step(l, "the agent starts before its token and its server", func(t *testing.T) {
		agent.Start("agent", "--server", "https://10.1.0.10:6443", "--token-file", "/etc/token",
			"--node-label", "zone=shed", "--node-taint", "edge=yes:NoSchedule", "--node-external-ip", "203.0.113.7")
		agent.Reports(health.Joining, "/etc/token")
		agent.Write("/etc/token", secret+"\r\n")
		agent.Reports(health.Joining, "waiting for a server; 10.1.0.10:6443")
		server.Start("server", "--token", secret).Ready()
		app = stage.Deploy(server, agent.Ready())
		has(t, server.Kubectl("describe", "node", "agent"), "zone=shed", "edge=yes:NoSchedule", "203.0.113.7")
	})

	step(l, "only pulls use the proxy", func(t *testing.T) {
		same(t, "what cluster traffic asked of the proxy", asked.Output(), "")
		refused(t, errorOf(agent.Try("rove", "crictl", "pull", "registry.lab.test/absent")), "absent")
		has(t, asked.Output(), "CONNECT registry.lab.test:443")
	})

	step(l, "the agent boots first after a power cut", func(t *testing.T) {
		kubeconfigs := func() string {
			return agent.Read(stage.DataDir+"/agent/kubelet.kubeconfig") + agent.Read(stage.DataDir+"/agent/network.kubeconfig")
		}
		before := kubeconfigs()
		has(t, before, "server: https://127.0.0.1:6444")
		agent.Run("rm", "/etc/token")
		server.Crash()
		agent.Crash()
		agent.Boot()
		agent.Run("hostname", "renamed")
		agent.Connect("lan", agent.Address).Start().Reports(health.NoServer, "server, last seen at 10.1.0.10")
		same(t, "kubeconfigs while waiting", kubeconfigs(), before)

		server.PowerOn("lan", server.Address).Ready()
		agent.Ready()
		app.Await()
		same(t, "kubeconfigs afterwards", kubeconfigs(), before)
		same(t, "Nodes", server.Kubectl("get", "nodes", "-o", "name"), "node/agent\nnode/server")
	})
}

func TestAgentBehindNAT(t *testing.T) {
	l := lab.New(t)
	l.Router("nat", map[string]string{"lan": "10.1.0.2/24", "home": "192.168.1.1/24"}).NAT(lab.NAT{Outside: "lan"})
	// Any other backend would turn to WireGuard.
	server := stage.NewNode(l, "server", "10.1.0.10").Start("server", "--flannel-backend", "host-gw")
	agent := stage.NewNode(l, "agent", "").Connect("home", "192.168.1.20").Join("agent", server)
	near := stage.NewNode(l, "near", "10.1.0.20").Join("agent", server)
	agent.Reports(health.CutOff, "agent is behind NAT, at 192.168.1.20, and the servers see it at 10.1.0.2")
	refused(t, errorOf(server.Fetch("http://192.168.1.20:10256/healthz")), "192.168.1.20")
	server.Ready()
	near.Ready()

	// These replicas would rather be on the agent.
	server.Kubectl("wait", "--for=condition=Ready", "--timeout=100s", "node/agent")
	server.Apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 3, selector: {matchLabels: {app: web}}, template: {
		metadata: {labels: {app: web}}, spec: {containers: [{name: it, image: "lab.test/probe:1", args: [serve, ":8080"]}], affinity: {nodeAffinity: {
		preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, preference: {matchFields: [{key: metadata.name, operator: In, values: [agent]}]}}]}}}}}}`)
	server.Kubectl("rollout", "status", "--timeout=100s", "deployment/web")
	same(t, "replicas behind NAT", server.Kubectl("get", "pods", "--field-selector", "spec.nodeName=agent", "-o", "name"), "")
	awaitCutOff(server, "agent")
	has(t, finds(agent, doctor.NAT, doctor.NAT, health.NoRoute, health.NoRoute), "between here and server: agent is behind NAT")
	has(t, finds(server, doctor.NAT, health.NoRoute), "between here and agent: agent is behind NAT")
	isReady(agent, false)
	isReady(server, true)
	isReady(near, true)

	server.Kubectl("run", "far", "--image", stage.Image, "--env", "NODE=far-away", "--overrides", `{"spec": {"nodeName": "agent"}}`, "--", "serve", ":8080")
	l.Eventually("logs", says("serving on", func() (string, error) { return server.Try("rove", "kubectl", "logs", "far") }))
	same(t, "exec", server.Kubectl("exec", "far", "--", "/probe", "name"), "far-away")
	extensionsWork(server, agent)
	l.Eventually("the agent's metrics", says("Mi", func() (string, error) { return server.Try("rove", "kubectl", "top", "node", "agent") }))

	agent.MoveTo("lan", "10.1.0.21")
	agent.Ready()
	awaitCutOff(server)
}

// rosterOf is a server's copy of the roster, and its Nodes.
func rosterOf(n *stage.Node) string {
	return n.Read(stage.DataDir+"/server/roster.json") + n.Kubectl("get", "nodes", "-o", "name")
}

// cloneDisk gives another host a copy of a running node's state.
func cloneDisk(from, to *stage.Node) {
	from.Helper()
	from.Freeze()
	defer from.Thaw()
	for _, dir := range []string{"/node", "/server"} {
		from.Must(os.RemoveAll(to.Disk(stage.DataDir + dir)))
		from.Must(os.CopyFS(to.Disk(stage.DataDir+dir), os.DirFS(from.Disk(stage.DataDir+dir))))
	}
}

func createToken(server *stage.Node, args ...string) (created adminapi.NewToken) {
	server.Helper()
	server.Must(json.Unmarshal([]byte(server.Run(append([]string{"rove", "token", "create", "-o", "json"}, args...)...)), &created))
	return created
}

func TestRefusals(t *testing.T) {
	l := lab.New(t)
	const secret = "one-secret-for-two-clusters"
	server := stage.NewNode(l, "server", "10.1.0.10").Start("server", "--token", secret, "--cluster-cidr", "10.42.0.0/23").Ready()
	foreign := stage.NewNode(l, "foreign", "").Connect("apart", "10.1.0.11").Start("server", "--token", secret).Ready()
	foreign.Patch("eth0", "lan") // only now, or it would have joined the cluster that knows its token
	agent := stage.NewNode(l, "agent", "10.1.0.20").Start(strings.Fields(server.Run("rove", "token", "create"))[1:]...).Ready()
	expiring, deleted := createToken(server, "--ttl", "1s"), createToken(server, "--description", "by mistake")
	has(t, server.Run("rove", "token", "list"), expiring.ID, deleted.ID, "by mistake")
	server.Run("rove", "token", "delete", deleted.ID)
	time.Sleep(time.Until(expiring.Expires))

	before, foreignBefore := rosterOf(server), rosterOf(foreign)
	late := stage.NewNode(l, "late", "10.1.0.30")
	agentToken := strings.TrimSpace(server.Read(stage.DataDir + "/server/agent-token"))

	step(l, "joins that are refused", func(*testing.T) {
		foreign.Patch("eth0", "apart") // or an agent with its token would find it
		defer foreign.Patch("eth0", "lan")
		for _, c := range []struct {
			role, token string
			more        []string
			status      int
			says        string
		}{
			{"agent", "not-the-secret-of-this-cluster", nil, 1, "the token is wrong"},
			{"agent", deleted.Token, nil, 1, "the token is wrong"},
			{"agent", agentToken[:40], nil, 2, "the token is cut short"},
			{"agent", agentToken[:len(agentToken)-3], nil, 2, "the token is cut short"},
			{"agent", expiring.Token, nil, 1, "the token expired at"},
			{"server", agentToken, nil, 1, "admits agents only"},
			{"agent", foreign.Token(), nil, 1, "a server of another cluster"},
			{"agent", agentToken, []string{"--node-name", "agent"}, 1, "the name agent is taken"},
			{"agent", agentToken, nil, 1, "no pod range is left"},
			{"server", secret, []string{"--cluster-domain", "mine.test"}, 1, "cluster-domain is mine.test here, but cluster.local in the cluster"},
		} {
			late.Start(append([]string{c.role, "--server", server.Address, "--token", c.token}, c.more...)...).Fails(c.status, c.says, "→")
			late.Run("sh", "-c", "! test -e /var/lib/rove/node/membership.json && ! test -e /var/lib/rove/bin && ! ip link show rove0")
		}
	})

	step(l, "cloned disks", func(*testing.T) {
		clone := stage.NewNode(l, "clone", "10.1.0.40")
		cloneDisk(agent, clone)
		steady := stage.Steady([]*stage.Node{agent}, "kubelet")
		clone.Start(agent.Args...).Fails(1, "this disk is a clone of agent, which is running at 10.1.0.20", "rove reset --identity")
		cloneDisk(server, clone)
		clone.Run("ip", "address", "flush", "dev", "eth0") // its lease comes late
		clone.Start(server.Args...).Until("to start with no network", func(s adminapi.Status) bool { return s.Address.Interface == "lo" })
		clone.Move(clone.Address)
		clone.Fails(1, "this disk is a clone of server")
		steady()
	})

	own := agent.Args

	step(l, "another cluster", func(t *testing.T) {
		// The agent's disk, pointed at the other cluster, with only that one to be seen.
		server.Patch("eth0", "")
		agent.Stop()
		joined := agent.Read(stage.DataDir + "/node/membership.json")
		agent.Join("agent", foreign).Fails(1, "belongs to another cluster")
		agent.Start("agent", "--server", foreign.Address, "--token", secret).Reports(health.OtherCluster, "is not this node's")
		agent.Reports(health.NoServer, "")
		agent.Stop()
		same(t, "the agent's membership", agent.Read(stage.DataDir+"/node/membership.json"), joined)
	})

	step(l, "the two servers trade addresses", func(t *testing.T) {
		foreign.Move("10.1.0.10")
		server.MoveTo("lan", "10.1.0.11")
		status := agent.Start(own...).Until("to find its own server", func(s adminapi.Status) bool { return s.Ready && s.Peers[0].Via.String() == server.Address })
		same(t, "the agent's peers", len(status.Peers), 1)
		same(t, "the roster", rosterOf(server), before)
		same(t, "the other cluster's roster", rosterOf(foreign), foreignBefore)
		foreign.Crash()
	})

	step(l, "a removal frees the name and the range", func(*testing.T) { removalsFree(server, agent, late) })
	step(l, "the last server cannot be removed", func(t *testing.T) { lastServerStays(t, server) })
}

func removalsFree(server, agent, late *stage.Node) {
	withCertificate := func(name string) func() (string, error) {
		bundle := stage.DataDir + "/agent/" + name + "-client.pem"
		return func() (string, error) {
			output, err := agent.Try("kubectl", "--kubeconfig", stage.DataDir+"/agent/kubelet.kubeconfig", "--server", "https://"+server.Address+":6443",
				"--client-certificate", bundle, "--client-key", bundle, "get", "--raw", "/api/v1/services")
			return fmt.Sprint(output, err), nil
		}
	}
	server.Eventually("the certificate to work", says("ServiceList", withCertificate("kubelet")))
	server.Run("rove", "node", "remove", "agent")
	agent.Fails(1, "was removed from the cluster")
	for _, name := range []string{"kubelet", "network"} {
		server.Eventually("the certificate to be refused", says("this node was removed", withCertificate(name)))
	}
	agent.Start().Fails(1, "was removed from the cluster")

	// Its name and its pod range, the last one, are free.
	late.Join("agent", server, "--node-name", "agent").Ready()
	server.Kubectl("delete", "node", "agent")
	late.Fails(1, "was removed from the cluster")
	agent.Run("rove", "reset", "--identity")
	agent.Join("agent", server).Ready()
	stage.Deploy(server, agent)
}

func lastServerStays(t *testing.T, server *stage.Node) {
	refused(t, errorOf(server.Try("rove", "node", "remove", "server")), "the last server")
	server.Kubectl("delete", "node", "server")
	server.Eventually("the server's Node to be made again", func() error {
		if names, err := server.NodeNames(); err != nil || !slices.Contains(names, "server") {
			return fmt.Errorf("%v: %w", names, err)
		}
		return nil
	})
	server.Ready()
}
