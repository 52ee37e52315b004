package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rove/internal/base/health"
	"rove/internal/node/adminapi"
	"rove/test/lab"
	"rove/test/stage"
)

func TestBuiltins(t *testing.T) {
	l := lab.New(t)
	server := stage.NewNode(l, "server", "10.1.0.10")
	const debianHosts = "127.0.0.1 localhost\n127.0.1.1 server\n"
	server.Write("/etc/hosts", debianHosts)
	agent := stage.NewNode(l, "agent", "10.1.0.20").Join("agent", server.Start("server").Ready()).Ready()
	app := stage.Deploy(server, agent)
	client := stage.NewNode(l, "client", "10.1.0.99")
	server.Apply(autoscaledYAML) // first, since it has the longest to wait

	step(l, "NetworkPolicy", func(t *testing.T) { checkPolicy(t, app) })
	step(l, "LoadBalancers", func(*testing.T) { checkLoadBalancers(app, client) })
	step(l, "custom DNS", func(*testing.T) { checkCustomDNS(app) })
	step(l, "manifests", func(t *testing.T) { checkManifests(t, server) })

	step(l, "metrics and autoscaling", func(*testing.T) {
		top := func(what string) func() (string, error) {
			return func() (string, error) { return server.Try("rove", "kubectl", "top", what) }
		}
		server.Eventually("pods' metrics", says(app.Pod(agent), top("pods")))
		server.Eventually("nodes' metrics", func() error {
			table, err := top("nodes")()
			if err == nil && (strings.Contains(table, "unknown") || strings.Count(table, "Mi") != 2) {
				return fmt.Errorf("%s", table)
			}
			return err
		})
		server.Eventually("the autoscaler", says("[2]", listed(server, "deployment", "busy", "-o", "jsonpath={.spec.replicas}")))
		server.Kubectl("delete", "deployment", "busy")
	})

	step(l, "the proxy to nodes", func(t *testing.T) {
		for _, n := range app.Nodes {
			has(t, server.Kubectl("get", "--raw", "/api/v1/nodes/"+n.Name+"/proxy/stats/summary"), `"nodeName": "`+n.Name)
		}
		same(t, "the host's own names", server.Read("/etc/hosts"), debianHosts)
	})

	step(l, "add-ons are disabled and enabled", func(t *testing.T) { checkAddons(t, app) })
}

const autoscaledYAML = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: busy}
spec:
  selector: {matchLabels: {app: busy}}
  template:
    metadata: {labels: {app: busy}}
    spec:
      terminationGracePeriodSeconds: 0
      containers: [{name: it, image: "lab.test/probe:1", args: [spin], resources: {requests: {cpu: 20m}, limits: {cpu: 100m}}}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: busy}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: busy}
  maxReplicas: 2
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}]
`

// blocked waits until a call is dropped, which is not the same as refused.
func blocked(n *stage.Node, what string, call func() (string, error)) {
	n.Helper()
	n.Eventually(what+" to be blocked", func() error {
		if got, err := call(); err == nil || !strings.Contains(strings.ToLower(err.Error()), "timeout") {
			return fmt.Errorf("got %q, %w", got, err)
		}
		return nil
	})
}

func checkPolicy(t *testing.T, app *stage.App) {
	server, agent := app.Nodes[0], app.Nodes[1]
	policy := func(spec string) {
		server.Apply("{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: it}, spec: " + spec + "}")
	}
	across := func() (string, error) { return app.Get(server, app.URLs(agent)[0]) }
	lookup := func() (string, error) { return app.Ask(server, "/lookup?name=web.default.svc.cluster.local.") }
	api := func() (string, error) { return app.Ask(server, "/api") }

	policy("{podSelector: {}, policyTypes: [Ingress]}")
	blocked(server, "ingress", across)
	l := server.Lab
	l.Must(errorOf(app.Ask(agent, "/"))) // a node always reaches its own pods
	server.Kubectl("label", "pod", app.Pod(server), "trusted=yes")
	policy("{podSelector: {}, policyTypes: [Ingress], ingress: [{from: [{podSelector: {matchLabels: {trusted: 'yes'}}}], ports: [{port: 8000, endPort: 8100}]}]}")
	l.Eventually("the trusted pod", says("agent", across))
	blocked(agent, "the other pod", func() (string, error) { return app.Get(agent, app.URLs(server)[0]) })

	policy("{podSelector: {}, policyTypes: [Egress], ingress: []}")
	blocked(server, "egress", across)
	blocked(server, "DNS", lookup)
	policy(`{podSelector: {}, policyTypes: [Egress], egress: [{ports: [{port: 53, protocol: UDP}], to: [{
		namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}, podSelector: {matchLabels: {k8s-app: kube-dns}}}]}]}`)
	l.Eventually("DNS by its label", says("10.43.", lookup))
	blocked(server, "the API", api)

	server.Kubectl("delete", "networkpolicy", "it")
	app.Await()
	if tables := server.Run("nft", "list", "tables"); strings.Contains(tables, "rove-policy") {
		t.Fatalf("with no policy, there are still rules: %s", tables)
	}
}

func checkLoadBalancers(app *stage.App, client *stage.Node) {
	server, agent := app.Nodes[0], app.Nodes[1]
	service := func(name string, port int, more string) {
		server.Apply(fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {type: LoadBalancer, selector: {trusted: 'yes'}, ports: [{port: %d, targetPort: 8080}], %s}}", name, port, more))
	}
	addresses := func(name string) func() (string, error) {
		return listed(server, "service", name, "-o", "jsonpath={.status.loadBalancer.ingress[*].ip}")
	}
	service("classed", 82, "loadBalancerClass: lab.test/other")
	service("local", 81, "externalTrafficPolicy: Local")
	server.Eventually("only the pod's node", says("["+server.Address+"]", addresses("local")))
	client.Eventually("the caller's own address", says(client.Address, fetch(client, "http://"+server.Address+":81/caller")))

	service("twin", 81, "")
	service("api", 6443, "")
	service("exposed", 8081, "") // which the application's host-network pods listen on
	for name, why := range map[string]string{"twin": "taken by the Service default/local", "api": "needs port 6443/TCP itself", "exposed": "needs port 8081/TCP itself"} {
		server.Eventually(name+"'s Event", says(why, listed(server, "events", "--field-selector", "involvedObject.name="+name)))
		server.Eventually(name+" to be pending", says("[]", addresses(name)))
	}
	server.Must(says("[]", addresses("classed"))())

	agent.Run("ip", "address", "add", "10.1.0.120/24", "dev", "eth0")
	twin, err := server.PatientAPI().CoreV1().Services("default").Get(context.Background(), "twin", meta.GetOptions{})
	server.Must(err)
	client.Eventually("a NodePort on a second address", says("server", fetch(client, fmt.Sprint("http://10.1.0.120:", twin.Spec.Ports[0].NodePort))))
	server.Kubectl("delete", "service", "local")
	client.Eventually("the port to pass to the next Service", says("server", fetch(client, "http://"+agent.Address+":81")))
}

func checkCustomDNS(app *stage.App) {
	server, agent := app.Nodes[0], app.Nodes[1]
	server.Apply(`
apiVersion: v1
kind: ConfigMap
metadata: {name: coredns-custom, namespace: kube-system}
data:
  alias.override: rewrite name front.lab.test kubernetes.default.svc.cluster.local
  broken.override: frobnicate everything
  office.server: |
    office.test:53 {
      hosts {
        10.9.9.9 printer.office.test
      }
    }
`)
	agent.Reports(health.CustomDNS, "broken.override")
	for name, address := range map[string]string{"printer.office.test.": "10.9.9.9", "front.lab.test.": "10.43.0.1", "server": server.Address} {
		agent.Eventually(name, says(address, func() (string, error) { return app.Ask(agent, "/lookup?name="+name) }))
	}
	agent.Ready()
}

func checkManifests(t *testing.T, server *stage.Node) {
	server.Write(manifestsDir+"skipped.yaml.skip", "")
	server.Write(manifestsDir+"skipped.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: skipped}}")
	server.Write(manifestsDir+"a-widget.yaml", "\ufeffapiVersion: lab.test/v1\r\nkind: Widget\r\nmetadata: {name: early}\r\n")
	server.Reports(health.Manifest, "a-widget.yaml: Widget early: the cluster has no such kind")
	server.Write(manifestsDir+"more/kinds.yml", `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.lab.test}
spec:
  group: lab.test
  names: {kind: Widget, plural: widgets}
  scope: Cluster
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`)
	server.Until("to apply every file", func(s adminapi.Status) bool {
		return !slices.ContainsFunc(s.Conditions, func(c health.Condition) bool { return c.Code == health.Manifest })
	})
	has(t, server.Kubectl("get", "widgets.lab.test"), "early")
	gone(server, "configmap", "skipped")
}

// checkAddons turns everything off on a running cluster, and on again.
func checkAddons(t *testing.T, app *stage.App) {
	server, agent := app.Nodes[0], app.Nodes[1]
	server.Apply("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: mine}, provisioner: rancher.io/local-path}")
	server.Stop()
	server.Start(append([]string{"server"}, allOff...)...).Ready()
	gone(server, "storageclass/local-path", "ingressclass/traefik", "apiservice/v1beta1.metrics.k8s.io")
	gone(server, "services", "-n", "kube-system")
	has(t, server.Kubectl("get", "storageclass"), "mine")
	server.Eventually("addresses to be taken back", says("[]", listed(server, "services", "-o", "jsonpath={..loadBalancer.ingress}")))
	agent.Until("to run only its kubelet, containerd and the API balancer", func(s adminapi.Status) bool { return s.Ready && len(s.Components) == 3 })
	agent.Eventually("CoreDNS to have handed over", func() error {
		if pids := agent.PIDs("coredns"); pids != nil {
			return fmt.Errorf("it runs as %v", pids)
		}
		return nil
	})
	agent.Eventually("kube-proxy's rules to go", func() error {
		if tables := agent.Run("nft", "list", "tables"); strings.Contains(tables, "kube-proxy") {
			return fmt.Errorf("%s", tables)
		}
		return nil
	})
	stage.NewNode(server.Lab, "second", "10.1.0.12").Join("server", server, "--disable", "traefik").Fails(1, "coredns is enabled here, but disabled in the cluster")

	server.Stop()
	server.Start("server", "--disable", "none", "--disable-kube-proxy=false").Ready()
	app.Await()
	server.Eventually("the StorageClass", says("local-path (default)", listed(server, "storageclass")))
}

var allOff = []string{"--disable", "coredns,servicelb,traefik,local-storage,metrics-server,runtimes", "--disable-network-policy", "--disable-helm-controller", "--disable-kube-proxy"}

func TestOutsideCNI(t *testing.T) {
	l := lab.New(t)
	server := stage.NewNode(l, "server", "10.1.0.10").Start(append([]string{"server", "--flannel-backend", "none"}, allOff...)...)
	agent := stage.NewNode(l, "agent", "10.1.0.20").Join("agent", server)
	for i, n := range []*stage.Node{server, agent} {
		n.Reports(health.NotReady, "cni plugin not initialized")
		n.Run("cp", stage.DataDir+"/bin/bridge", "/opt/cni/bin/outsider")
		n.Write("/etc/cni/net.d/20-outsider.conflist", fmt.Sprintf(`{"cniVersion": "1.0.0", "name": "outsider", "plugins": [
			{"type": "outsider", "bridge": "out0", "isGateway": true, "ipam": {"type": "host-local", "subnet": "10.42.%d.0/24"}}]}`, i))
	}
	server.Ready()
	agent.Ready()
	server.Kubectl("run", "outside", "--image", stage.Image, "--overrides", `{"spec": {"nodeName": "agent"}}`, "--env", "NODE=outside", "serve", ":8080")
	agent.Eventually("a pod on the outside CNI", says("outside", fetch(agent, stage.PodURL("10.42.1.2"))))
	same(t, "rove's devices and tables", agent.Run("sh", "-c", "(ip -br link; nft list tables) | grep -c -e rove -e kube-proxy; true"), "0")
	same(t, "objects of built-in services", server.Kubectl("get", "crd,storageclass,ingressclass,services", "-n", "kube-system", "-o", "name"), "")
}
