package e2e

import (
	"testing"

	"rove/internal/builtin/dns"
	"rove/test/lab"
	"rove/test/stage"
)

func TestLongRealEndpoints(t *testing.T) {
	l := lab.New(t)
	names := newDirectory(stage.Routed(l))
	const image = "docker.io/" + dns.Image
	servers := fresh(l, 3)
	s1, s2, s3 := servers[0], servers[1], servers[2]
	agent := stage.NewNode(l, "agent", "10.1.0.20").Give(image, "coredns")
	s1.Give(image, "coredns").Start("server", "--real-endpoints", "--disable", "metrics-server").Ready()
	s2.Join("server", s1, "--disable-agent").Ready()
	s3.Join("server", s1, "--disable-agent").Ready()
	app := stage.Deploy(s1, agent.Join("agent", s1).Ready())
	leadsTo := func(namespace, service, want string) {
		l.Helper()
		l.Eventually(service+"'s endpoints", says("["+want+"]", listed(s1, "endpointslices", "-n", namespace, "-l", "kubernetes.io/service-name="+service, "-o", "jsonpath={..addresses[*]} {..ports[0].port}")))
	}
	lookup := func(name string) func() (string, error) {
		return func() (string, error) { return app.Ask(agent, "/lookup?name="+name) }
	}

	step(l, "the endpoints are pods and servers", func(t *testing.T) {
		leadsTo("default", "kubernetes", "10.1.0.11 10.1.0.12 10.1.0.13 6443")
		leadsTo("kube-system", "kube-dns", s1.Kubectl("get", "pods", "-n", "kube-system", "-l", "k8s-app=kube-dns", "-o", "jsonpath={..status.podIP}")+" 53")
		same(t, "the agent's own CoreDNS", len(agent.PIDs("coredns")), 0)
	})

	step(l, "a policy for DNS by its label", func(*testing.T) {
		s1.Apply(`{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: it}, spec: {podSelector: {}, policyTypes: [Egress],
			egress: [{ports: [{port: 53, protocol: UDP}], to: [{namespaceSelector: {}, podSelector: {matchLabels: {k8s-app: kube-dns}}}]}]}}`)
		blocked(agent, "the API", func() (string, error) { return app.Ask(agent, "/api") })
		l.Eventually("DNS", says("10.43.0.1", lookup("kubernetes.default.svc.cluster.local.")))
		s1.Kubectl("delete", "networkpolicy", "it")
		app.Await()
	})

	step(l, "every node moves", func(t *testing.T) {
		containers := func() string {
			return s1.Kubectl("get", "pods", "-n", "kube-system", "-o", "jsonpath={..containerID}")
		}
		steady, before := stage.Steady(app.Nodes), containers()
		stage.Moves{s1: "10.2.0.11", s2: "10.2.0.12", s3: "10.2.0.13", agent: "10.2.0.20"}.Running()
		t.Logf("%+v", app.Recover(servers...))
		leadsTo("default", "kubernetes", "10.2.0.11 10.2.0.12 10.2.0.13 6443")
		l.Eventually("a node's name", says("10.2.0.20", lookup("agent.")))
		useDirectory(s1)
		names.publish(".lab.test", s2)
		l.Eventually("an outside name, by the node's new DNS server", says("10.2.0.12", lookup("s2.lab.test.")))
		s1.Kubectl("create", "service", "clusterip", "late", "--tcp", "80", "--clusterip", "10.43.0.77")
		t.Log("a new Service resolves after", l.Eventually("a new Service", says("10.43.0.77", lookup("late.default.svc.cluster.local."))))
		steady()
		same(t, "CoreDNS's containers", containers(), before)
	})

	step(l, "a server that is down is left out", func(*testing.T) {
		s3.Crash()
		leadsTo("default", "kubernetes", "10.2.0.11 10.2.0.12 6443")
		s3.PowerOn("net2", s3.Address).Ready()
	})

	step(l, "the setting is turned off and on", func(*testing.T) {
		s1.Stop()
		s1.Start("server", "--real-endpoints=false").Ready()
		leadsTo("default", "kubernetes", "192.0.0.42 6444")
		leadsTo("kube-system", "kube-dns", "192.0.0.42 6453")
		gone(s1, "deployments,pods,endpoints", "-n", "kube-system")
		app.Await()
		s1.Stop()
		s1.Start("server", "--real-endpoints").Ready()
		leadsTo("default", "kubernetes", "10.2.0.11 10.2.0.12 10.2.0.13 6443")
		gone(s1, "endpointslices", "-n", "kube-system", "-l", "endpointslice.kubernetes.io/managed-by=rove")
		app.Await()
	})
}
