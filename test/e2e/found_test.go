package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"rove/internal/base/health"
	"rove/internal/builtin/manifests"
	"rove/internal/node/adminapi"
	"rove/test/lab"
	"rove/test/stage"
)

const shopIngressYAML = `
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop}
spec:
  rules: [{host: shop.local, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}]
`

// home is a LAN whose router hands out addresses by name.
type home struct {
	router  *lab.Host
	hosts   map[*stage.Node]int
	clients map[*stage.Node]*lab.Process
	dnsmasq *lab.Process
}

// serve has the router take another subnet, and refuse each renewal of an older lease.
func (h *home) serve(subnet string) {
	if h.dnsmasq != nil {
		h.dnsmasq.End(syscall.SIGTERM)
	}
	h.router.Renumber("lan", subnet+".1/24", "")
	args := []string{"--port=0", "--interface=lan", "--dhcp-range=" + subnet + ".0,static,255.255.255.0,2m", "--dhcp-authoritative", "--leasefile-ro"}
	for n, host := range h.hosts {
		n.Address = fmt.Sprint(subnet, ".", host)
		args = append(args, "--dhcp-host="+n.Name+","+n.Address)
	}
	h.dnsmasq = startDNS(h.router, args...)
	h.router.Eventually("dnsmasq", says("static leases only", printed(h.dnsmasq)))
	for n := range h.hosts {
		if client := h.clients[n]; client != nil {
			// Its renewal would go to the old router's address. With the lease given up, it asks everyone.
			n.Signal(client.PID(), syscall.SIGUSR2)
			n.Signal(client.PID(), syscall.SIGUSR1)
			continue
		}
		n.Plug("eth0", "lan", "")
		h.clients[n] = takeLease(n)
	}
}

func resolves(laptop stage.Laptop, name string) func() (string, error) {
	return as(laptop, "getent", "ahostsv4", name)
}

func TestLongBeingFound(t *testing.T) {
	l := lab.New(t)
	const traefik = "docker.io/" + manifests.TraefikImage
	s1, s2, s3, agent := stage.NewNode(l, "s1", ""), stage.NewNode(l, "s2", ""), stage.NewNode(l, "s3", ""), stage.NewNode(l, "agent", "")
	other, laptop := stage.NewNode(l, "other", ""), stage.NewLaptop(l, "")
	lan := &home{
		router: l.Router("router", map[string]string{"lan": "10.1.0.1/24"}), clients: map[*stage.Node]*lab.Process{},
		hosts: map[*stage.Node]int{s1: 11, s2: 12, s3: 13, agent: 20, other: 30, laptop.Node: 99},
	}
	lan.serve("10.1.0")
	laptop.StartAvahi()
	ownAvahi, ownResolved := s1.StartAvahi(), s2.StartResolved()
	agent.Give(traefik, "traefik").Write("/etc/on-move", "#!/bin/sh\necho \"$MOVE_NODE from [$MOVE_OLD_ADDRESS] to $MOVE_NEW_ADDRESS\" >>/var/tmp/moves\n")
	s2.Write("/etc/on-move", "#!/bin/sh\nsleep 600\n")
	s3.Write("/etc/on-move", "#!/bin/sh\nexit 7\n")
	for _, n := range []*stage.Node{agent, s2, s3} {
		n.Run("chmod", "+x", "/etc/on-move")
	}
	hook := []string{"--on-move", "/etc/on-move"}
	s1.Start("server", "--disable-agent", "--disable", "metrics-server")
	s2.Join("server", s1, append(hook, "--disable-agent")...)
	s3.Join("server", s1, append(hook, "--disable-agent")...)
	servers := []*stage.Node{s1, s2, s3}
	allReady(servers)
	s1.Voters("s1", "s2", "s3")
	other.Start("server", "--disable-agent", "--disable-scheduler", "--disable", "metrics-server").Ready()
	id := s1.Until("to have an ID", func(adminapi.Status) bool { return true }).Cluster
	otherID := other.Until("to have an ID", func(adminapi.Status) bool { return true }).Cluster

	var app *stage.App
	step(l, "an agent joins with only a token, beside another cluster", func(t *testing.T) {
		agent.Start("agent", "--token", "a-token-that-no-cluster-here-knows")
		agent.Reports(health.Joining, "cluster "+string(otherID)+" is on this LAN, but does not know the token")
		agent.Reports(health.Joining, "rove peer hint ADDRESS")
		agent.Stop()
		_, secret, _ := strings.Cut(s1.Token(), "::server:") // without the pin, which would make it easy
		agent.Start(append([]string{"agent", "--token", secret}, hook...)...).Ready()
		has(t, agent.Process.Output(), "Joined cluster "+string(id))
		app = stage.DeployThrough(s1, agent)
		s1.Apply(shopIngressYAML)
	})

	step(l, "two clusters with one name are told apart", func(t *testing.T) {
		listing, err := laptop.Ask("sh", "-c", "rove discover 2>&1")
		l.Must(err)
		t.Log("\n" + listing)
		has(t, listing, "2 clusters are named rove", string(id), string(otherID), "10.1.0.13", "10.1.0.20", "10.1.0.30")
		other.Reports(health.NameConflict, "rove.local leads to that one")
		laptop.Eventually("the newer cluster's own name", says(other.Address, resolves(laptop, fmt.Sprintf("rove-%.6s.local", otherID))))
		laptop.Eventually("an agent's name", says(agent.Address, resolves(laptop, "agent.local")))
		laptop.Write("/var/tmp/ca.crt", s1.Read(stage.DataDir+"/server/tls/serving-ca.crt"))
		laptop.Eventually("the API by its name", says("401", as(laptop, "curl", "-sS", "--cacert", "/var/tmp/ca.crt", "https://rove.local:6443/api")))
		s1.Reports(health.NameConflict, "still leads to this one")
	})

	kubectl := as(laptop, "kubectl", "get", "nodes", "-o", "wide")
	shop := as(laptop, "curl", "-sSf", "--max-time", "2", "http://shop.local")
	step(l, "a kubeconfig that follows", func(*testing.T) {
		laptop.Use(s1.Run("rove", "kubeconfig", "--follow"))
		l.Must(says("agent", kubectl)())
		l.Must(says("agent", as(laptop, "kubectl", "exec", app.Pod(agent), "--", "/probe", "name"))())
		l.Must(says("NAME", as(laptop, "helm", "list"))())
		l.Must(says("leads to the server s", as(laptop, "rove", "connect"))())
		laptop.Eventually("the Ingress by its name", says("agent", shop))
	})

	step(l, "the router is replaced", func(t *testing.T) {
		watch := laptop.Host.Start(laptop.AsUser("kubectl", "get", "configmaps", "--watch")...)
		k9s := laptop.Host.Start(laptop.AsUser("TERM=xterm", "sh", "-c", "sleep 600 | script -qfc 'stty rows 40 cols 160; k9s -c configmaps' /dev/null")...)
		laptop.Eventually("k9s", says("kube-root-ca.crt", printed(k9s)))
		lan.serve("192.168.7")
		for n := range lan.hosts {
			n.Eventually("a new lease", says(n.Address, outputOf(n, "ip", "-4", "address")))
		}
		began := time.Now()
		var cluster, command, ingress, page time.Duration
		timed := func(took *time.Duration, try func() error) func() error {
			return func() error {
				_, err := lab.Await(try)
				*took = time.Since(began).Round(100 * time.Millisecond)
				return err
			}
		}
		l.Must(stage.All(
			timed(&cluster, stage.Writes(s1.API())), timed(&command, says("agent", kubectl)),
			timed(&ingress, says("agent", as(laptop, "curl", "-sSf", "--max-time", "1", "-H", "Host: shop.local", "http://"+agent.Address))), timed(&page, says("agent", shop)),
		))
		t.Logf("from the last lease: the cluster takes writes after %s, kubectl works after %s; the Ingress answers after %s, by name after %s", cluster, command, ingress, page)
		laptop.Eventually("the earlier watch to end", func() error {
			if !watch.Exited() {
				return fmt.Errorf("it hangs: %s", watch.Output())
			}
			return nil
		})
		l.Must(says("NAME", as(laptop, "helm", "list"))())
		s1.Kubectl("create", "configmap", "zzzzzzzzzz")
		laptop.Eventually("the k9s that ran through the move", says("zzzzzzzzzz", printed(k9s)))
		k9s.End(syscall.SIGTERM)
		agent.Eventually("the hook", says("agent from [] to 10.1.0.20\nagent from [10.1.0.20] to 192.168.7.20", outputOf(agent, "cat", "/var/tmp/moves")))
		s2.Reports(health.OnMove, "has run for over")
		s3.Reports(health.OnMove, "exit status 7")
		allReady(servers)
		laptop.Eventually("the name of a host with avahi", says(s1.Address, resolves(laptop, "s1.local")))
		laptop.Eventually("the name of a host with systemd-resolved", says(s2.Address, resolves(laptop, "s2.local")))
		s2.Eventually("systemd-resolved to resolve", says(agent.Address, outputOf(s2, "getent", "ahostsv4", "shop.local")))
		if output := ownAvahi.Output() + ownResolved.Output(); strings.Contains(output, "conflict") {
			t.Fatalf("a server's own responder has lost its name:\n%s", output)
		}
	})

	step(l, "the client's address reaches an application behind the Ingress", func(*testing.T) {
		s1.Kubectl("patch", "service", "-n", "kube-system", "traefik", "-p", `{"spec": {"loadBalancerIP": "192.168.7.240", "externalTrafficPolicy": "Local"}}`)
		laptop.Eventually("the name to follow", says("192.168.7.240", resolves(laptop, "shop.local")))
		laptop.Eventually("the laptop's address", says(laptop.Address, as(laptop, "curl", "-sSf", "--max-time", "2", "http://shop.local/header?name=X-Forwarded-For")))
	})

	step(l, "the server that made the kubeconfig is lost", func(t *testing.T) {
		s1.Crash()
		t.Logf("kubectl works after %s", laptop.Eventually("kubectl", says("agent", kubectl)))
	})

	step(l, "an impostor is refused", func(t *testing.T) {
		s2.Crash()
		s3.Crash()
		// The other cluster now has the name, and takes the first server's address too.
		other.Run("ip", "address", "add", s1.Address+"/24", "dev", "eth0")
		other.Stop()
		other.Start(append(other.Args, "--tls-san", s1.Address)...).Ready()
		laptop.Eventually("the impostor to answer for the name", says(other.Address, resolves(laptop, "rove.local")))
		refused(t, errorOf(laptop.Ask("rove", "connect")), "no server of the cluster answers", "rove connect --server")
		refused(t, errorOf(laptop.Ask("kubectl", "get", "--raw", "/version")), "no server of the cluster answers")
	})
}
