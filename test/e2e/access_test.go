package e2e

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rove/internal/base/health"
	"rove/internal/kube/credentials"
	"rove/test/lab"
	"rove/test/stage"
)

// wholeCluster has a line for each command that an administrator can give from another machine.
var wholeCluster = []string{
	"status --all", "doctor --all", "logs rove --node s1", "history", "snapshot list", "ui",
	"access grant mallory", "access list", "access revoke alice", "access revoke --shared", "access resume --all", "prometheus /var/tmp/monitoring",
	"upgrade /run/lab/bin/rove", "upgrade --status", "upgrade --cancel",
	"image import /var/tmp/probe.tar", "image list", "image delete " + stage.Image, "node promote a1",
}

// holder is someone with a kubeconfig, at the laptop.
type holder struct {
	laptop           stage.Laptop
	file, kubeconfig string
}

func newHolder(laptop stage.Laptop, name, kubeconfig string) holder {
	h := holder{laptop, "/var/tmp/" + name + ".yaml", kubeconfig}
	laptop.Write(h.file, kubeconfig)
	return h
}

func grant(laptop stage.Laptop, name string, flags ...string) holder {
	laptop.Helper()
	return newHolder(laptop, name, laptop.Run(laptop.AsUser(append([]string{"rove", "access", "grant", name}, flags...)...)...))
}

func (h holder) command(line string) []string {
	return h.laptop.AsUser(append([]string{"KUBECONFIG=" + h.file}, strings.Fields(line)...)...)
}

func (h holder) try(line string) error { return errorOf(h.laptop.Try(h.command(line)...)) }

// at is the same certificate, in a kubeconfig that names a server.
func (h holder) at(server *stage.Node) holder {
	return newHolder(h.laptop, "at-"+server.Name, regexp.MustCompile(`server: \S+`).ReplaceAllString(h.kubeconfig, "server: "+apiOf(server)))
}

func apiOf(server *stage.Node) string { return "https://" + server.Address + ":6443" }

// reads asks for what an API server can answer from its cache, with no datastore.
func (h holder) reads(server *stage.Node) func() error {
	client := h.laptop.Client(h.kubeconfig, apiOf(server))
	return func() error {
		return errorOf(client.CoreV1().Services("default").List(context.Background(), meta.ListOptions{ResourceVersion: "0"}))
	}
}

// watches opens a watch, and returns what says whether that has ended.
func (h holder) watches(server *stage.Node) (ended func() error) {
	watch, err := h.laptop.PatientClient(h.kubeconfig, apiOf(server)).CoreV1().Services("default").Watch(context.Background(), meta.ListOptions{})
	h.laptop.Must(err)
	return func() error {
		select {
		case _, open := <-watch.ResultChan():
			if !open {
				return nil
			}
		default:
		}
		return fmt.Errorf("the watch on %s is open", server.Name)
	}
}

func (h holder) isRefusedBy(servers ...*stage.Node) {
	h.laptop.Helper()
	for _, server := range servers {
		if err := h.reads(server)(); !apierrors.IsUnauthorized(err) {
			h.laptop.Fatalf("%s answers %s with: %v", server.Name, h.file, err)
		}
	}
}

func exited(p *lab.Process) func() error {
	return func() error {
		if !p.Exited() {
			return fmt.Errorf("it still runs: %s", p.Output())
		}
		return nil
	}
}

const shopPodYAML = `
apiVersion: v1
kind: Pod
metadata: {name: shop}
spec: {nodeName: a1, containers: [{name: it, image: "lab.test/probe:1", args: [serve, ":8080"]}]}
`

// Prometheus's waits are long, so it shares a cluster with access.
func TestLongAccessAndMonitoring(t *testing.T) {
	l := lab.New(t)
	servers := fresh(l, 3)
	s1, s2, s3 := servers[0].Start("server", "--disable", "metrics-server,traefik"), servers[1], servers[2]
	s2.Join("server", s1, "--disable-agent")
	s3.Join("server", s1, "--disable-agent")
	a1 := behindNAT(l, "a1").Join("agent", s1)
	s1.Voters("s1", "s2", "s3")
	allReady(append(servers, a1))
	s1.Eventually("a pod", func() error {
		return errorOf(s1.Feed(shopPodYAML, "rove", "kubectl", "apply", "--validate=false", "-f", "-"))
	})
	laptop := stage.NewLaptop(l, "10.1.0.99")
	laptop.Use(s1.Run("rove", "kubeconfig", "--follow"))
	monitor := startPrometheus(laptop, s1)

	var alice, bob, ci holder
	step(l, "grants give their roles", func(t *testing.T) {
		s1.Kubectl("create", "namespace", "shop")
		alice, bob = grant(laptop, "alice"), grant(laptop, "bob", "--role", "cluster-admin", "--server", s1.Address)
		ci = grant(laptop, "ci", "--role", "cluster-admin", "--namespace", "shop", "--follow")
		for _, server := range servers {
			l.Eventually("alice to read on "+server.Name, alice.reads(server))
		}
		refused(t, alice.try("kubectl get secrets"), "Forbidden")
		refused(t, alice.try("kubectl create configmap a"), "forbidden")
		l.Must(ci.try("kubectl create configmap a"))
		refused(t, ci.try("kubectl create configmap a --namespace default"), "forbidden")
		l.Must(inOrder(laptop.Run(laptop.AsUser("rove", "access", "list")...),
			`kubeconfig-\w+ +cluster-admin +\(all\)`, `prometheus +system:monitoring`, `alice +view`, `bob`, `ci +cluster-admin +shop .* active`))
	})
	alone(l, "a grant that would give nothing is refused", func(t *testing.T) {
		for line, want := range map[string]string{
			"alice": "alice has a grant already", "eve --role viewer": `no ClusterRole "viewer"`, "eve -n shoop": `no namespace "shoop"`,
			"system:admin": "cannot name a grant", "eve --ttl 0": "a second or more", "eve --server elsewhere.lab.test": "--tls-san elsewhere.lab.test",
		} {
			refused(t, bob.try("rove access grant "+line), want)
		}
		refused(t, bob.try("rove access revoke eve"), `no grant "eve"`)
	})
	alone(l, "only an administrator can use the commands", func(t *testing.T) {
		laptop.Write("/var/tmp/probe.tar", a1.Read(stage.DataDir+"/agent/images/probe.tar"))
		a1.Write("/var/tmp/probe.tar", a1.Read(stage.DataDir+"/agent/images/probe.tar"))
		a1.Write("/var/tmp/own.yaml", strings.ReplaceAll(a1.Read(stage.DataDir+"/agent/kubelet.kubeconfig"), "https://127.0.0.1:6444", apiOf(s1)))
		for _, line := range wholeCluster {
			for want, err := range map[string]error{
				`"alice" is not an administrator`:          alice.try("rove " + line),
				`"ci" is not an administrator`:             ci.try("rove " + line),
				`"system:node:a1" is not an administrator`: errorOf(a1.Try(strings.Fields("rove " + line + " --kubeconfig /var/tmp/own.yaml")...)),
				"this node is an agent":                    errorOf(a1.Try(strings.Fields("rove " + line)...)),
			} {
				if err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("rove %s: want %s, got %v", line, want, err)
				}
			}
		}
		l.Must(bob.try("rove status --all"))
	})
	alone(l, "a grant ends with its time", func(*testing.T) {
		brief := grant(laptop, "brief", "--ttl", "8s")
		l.Eventually("it to read", brief.reads(s1))
		l.Eventually("its watch to end", brief.watches(s1))
		brief.isRefusedBy(servers...)
		l.Must(says(`"state": "expired"`, as(laptop, "rove", "access", "list", "-o", "json"))())
	})
	alone(l, "Prometheus finds every target up", func(t *testing.T) { monitor.findsAllUp(t, a1) })

	shared := newHolder(laptop, "shared", s3.Read(stage.Kubeconfig))
	step(l, "a revocation ends watches and shells", func(t *testing.T) {
		s1.Kubectl("wait", "--for=condition=Ready", "pod/shop")
		l.Must(shared.reads(s2)())
		s3.Crash()
		l.Eventually("a write with two servers", stage.Writes(s1.API()))
		shell := laptop.Host.Start(bob.command("kubectl exec shop -- /probe tick")...)
		follower := laptop.Host.Start(bob.command("rove logs rove -f")...)
		l.Eventually("the shell", says("tick", printed(shell)))
		l.Eventually("the log", says("level=", printed(follower)))
		open := []func() error{bob.watches(s1), bob.watches(s2), exited(shell)}
		unaffected := alice.watches(s2)

		began := time.Now()
		has(t, s2.Run("sh", "-c", "rove access revoke bob 2>&1"), "Revoked bob. That is in force on: s1, s2", "s3 did not answer")
		bob.isRefusedBy(s1, s2)
		refusedAfter := time.Since(began)
		for _, ended := range open {
			l.Eventually("what was open to end", ended)
		}
		t.Logf("from the command's start: refused after %s, and watches and a shell have ended after %s", refusedAfter, time.Since(began))
		refused(t, bob.try("rove status --all"), "was revoked")
		l.Eventually("the log to end", says("was revoked", printed(follower)))
		for range 5 {
			refused(t, unaffected(), "is open")
		}
	})
	step(l, "one command revokes the shared certificates", func(t *testing.T) {
		watch := shared.watches(s2)
		l.Must(says("Revoked system:admin", as(laptop, "rove", "access", "revoke", "--shared"))())
		shared.isRefusedBy(s1, s2)
		l.Eventually("its watch to end", watch)
		refused(t, shared.at(s1).try("rove access list"), "was revoked")
		has(t, s1.Kubectl("get", "nodes")+s2.Kubectl("get", "pods"), "a1", "shop")
		l.Must(says("a1", as(laptop, "kubectl", "get", "nodes"))())
	})
	alone(l, "Prometheus fires an alert for the lost server", func(t *testing.T) { monitor.alertsOf(t, s3) })
	step(l, "the server that was off never lets them in", func(t *testing.T) {
		s3.PowerOn("lan", s3.Address)
		revoked := []func() error{bob.reads(s3), shared.reads(s3)}
		tries := 0
		l.Eventually("s3 to be ready", func() error {
			for _, read := range revoked {
				tries++
				same(t, "a revoked kubeconfig was let in", read() == nil, false)
			}
			return errorOf(s3.Try("rove", "status"))
		})
		t.Logf("%d tries during its start", tries)
		for _, h := range []holder{bob, shared} {
			h.isRefusedBy(servers...)
			refused(t, h.at(s3).try("rove history"), "was revoked")
		}
		l.Must(alice.reads(s3)())
		has(t, s3.Kubectl("get", "nodes"), "a1")
		l.Must(inOrder(s3.Run("rove", "history", "--kind", "access"), "granted bob the role cluster-admin", "revoked the access of bob", "revoked every copy"))
	})

	var rescue holder
	step(l, "with no quorum, a server shows and changes nothing else", func(t *testing.T) {
		s2.Crash()
		s3.Crash()
		s1.Reports(health.Datastore, "etcd needs most of its servers")
		has(t, s1.Run("sh", "-c", "rove kubeconfig 2>&1 >/var/tmp/rescue.yaml"), "only rove access revoke --shared takes back")
		rescue = newHolder(laptop, "rescue", s1.Read("/var/tmp/rescue.yaml"))
		l.Must(rescue.try("rove history"))
		refused(t, rescue.try("rove access grant eve"), "cannot tell whether this kubeconfig has been revoked")
		refused(t, rescue.try("kubectl get --request-timeout 2s --tls-server-name "+credentials.ProbeName+" --raw /api/v1/services?resourceVersion=0"))
	})
	step(l, "a restore suspends grants", func(t *testing.T) {
		s1.Stop()
		has(t, s1.Run("rove", "server", "--cluster-reset"), "rove access resume --all", "own kubeconfig are revoked")
		s1.Start().Ready()
		for _, h := range []holder{alice, bob, shared, rescue} {
			h.isRefusedBy(s1)
		}
		has(t, s1.Run("rove", "access", "resume", "--all"), "alice")
		l.Must(alice.reads(s1)())
		bob.isRefusedBy(s1)
		l.Eventually("the kubeconfig that follows", says("a1", as(laptop, "kubectl", "get", "nodes")))
	})
}
