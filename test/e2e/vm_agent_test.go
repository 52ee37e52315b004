package e2e

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"rove/internal/host/firewall"
	"rove/test/lab"
	"rove/test/stage"
)

// nearAndFarYAML has a pod in the virtual machine, with a LoadBalancer, and one on the server.
const nearAndFarYAML = `
apiVersion: v1
kind: Pod
metadata: {name: near, labels: {app: near}}
spec: {nodeName: vm, containers: [{name: it, image: "lab.test/probe:1", args: [serve, ":8080"], env: [{name: NODE, value: near}]}]}
---
apiVersion: v1
kind: Service
metadata: {name: near}
spec: {type: LoadBalancer, selector: {app: near}, ports: [{port: 8000, targetPort: 8080}]}
---
apiVersion: v1
kind: Pod
metadata: {name: far, labels: {app: far}}
spec: {nodeName: server, containers: [{name: it, image: "lab.test/probe:1", args: [serve, ":8080"], env: [{name: NODE, value: far}]}]}
---
apiVersion: v1
kind: Service
metadata: {name: far}
spec: {selector: {app: far}, ports: [{port: 80, targetPort: 8080}]}
---
` + stage.ReaderYAML

// hogYAML takes 256 MiB.
const hogYAML = `
apiVersion: v1
kind: Pod
metadata: {name: hog}
spec: {nodeName: vm, restartPolicy: Never, containers: [{name: it, image: "lab.test/probe:1", args: [hog], resources: {limits: {memory: 48Mi}}}]}
`

// guest is an agent in a virtual machine. Its server is an ordinary host, which is ten times as fast.
type guest struct {
	*stage.VM
	server, laptop *stage.Node
}

func newGuest(t *testing.T, machine lab.Machine) *guest {
	t.Parallel()
	l := lab.New(t)
	g := &guest{VM: stage.NewVM(l, "vm", "10.1.0.20", machine), laptop: stage.NewNode(l, "laptop", "10.1.0.99")}
	g.server = stage.NewNode(l, "server", "10.1.0.10").Start("server", "--token", sharedSecret, "--disable", "metrics-server,traefik")
	return g
}

var (
	debian    = lab.Machine{Arch: lab.AMD64, MemoryMiB: 2048}
	joinGuest = []string{"agent", "--server", "https://10.1.0.10:6443", "--token", sharedSecret}
)

func (g *guest) install() {
	g.Helper()
	g.GiveImage()
	g.Run(append([]string{"/mnt/rove", "install"}, joinGuest...)...)
	g.deploy()
}

// deploy waits for the Node first, or the pod that names it would be deleted as an orphan.
func (g *guest) deploy() {
	g.Helper()
	g.server.Ready()
	g.Eventually("the Node", func() error {
		return errorOf(g.server.Try("rove", "kubectl", "wait", "--for=create", "--for=condition=Ready", "--timeout=1m", "node/vm"))
	})
	g.server.Apply(nearAndFarYAML)
	g.works()
}

// ask calls the pod in the virtual machine, through the pod network.
func (g *guest) ask(path string) (string, error) {
	address, err := g.server.PodAddress("near")
	if err != nil {
		return "", err
	}
	return g.server.Fetch(stage.PodURL(address) + path)
}

// works waits until the pod reaches the API, and another node's pod by way of DNS and a Service.
func (g *guest) works() {
	g.Helper()
	g.Eventually("the pod to work", func() error {
		name, err := g.ask("/get?url=" + url.QueryEscape("http://far"))
		if err == nil && name != "far" {
			return fmt.Errorf("it reached %q", name)
		}
		return errors.Join(err, errorOf(g.ask("/api")))
	})
}

func (g *guest) loadBalancer() (string, error) {
	return g.laptop.Fetch("http://" + g.Address + ":8000")
}

func (g *guest) serves() {
	g.Helper()
	g.Eventually("the LoadBalancer", says("near", g.loadBalancer))
}

// firewall returns what a ready node says of one.
func (g *guest) firewall(name string) (found firewall.Report) {
	g.Helper()
	g.Eventually("the firewall "+name, func() error {
		reports := g.Ready().Firewalls
		index := slices.IndexFunc(reports, func(r firewall.Report) bool { return r.Name == name })
		if index < 0 {
			return fmt.Errorf("it is not among %+v", reports)
		}
		found = reports[index]
		return nil
	})
	g.Logf("%+v", found)
	return found
}

// leavesAsFound runs rove's part of a test, uninstalls it, and compares what a script prints before and after.
func (g *guest) leavesAsFound(script string, run func()) {
	g.Helper()
	before := g.Run("sh", "-ec", script)
	run()
	step(g.Lab, "uninstalling leaves the host as it was", func(t *testing.T) {
		g.Run("rove", "uninstall", "--yes")
		same(t, script, g.Run("sh", "-ec", script), before)
	})
}

func TestVMWithUFW(t *testing.T) {
	g := newGuest(t, debian)
	g.Run("sh", "-ec", "ufw allow 22/tcp; ufw --force enable")
	g.leavesAsFound("cat /etc/ufw/user.rules /etc/ufw/user6.rules; iptables -S; ip6tables -S", func() {
		step(g.Lab, "pods work", func(*testing.T) { g.install() })
		step(g.Lab, "a LoadBalancer is closed until it is opened", func(t *testing.T) {
			commands := g.firewall("ufw").OpenLoadBalancers
			has(t, g.Run("nft", "list", "map", "ip", "kube-proxy", "service-ips"), g.Address)
			refused(t, errorOf(g.loadBalancer()), "Timeout")
			g.Run("sh", "-ec", strings.Join(commands, "\n"))
			g.serves()
		})
		step(g.Lab, "a move", func(*testing.T) {
			g.Move("10.1.0.21")
			g.works()
			g.serves()
			g.Run("ufw", "route", "delete", "allow", "to", "10.42.0.0/16")
		})
	})
}

func TestVMWithFirewalld(t *testing.T) {
	g := newGuest(t, debian)
	g.Run("systemctl", "start", "firewalld")
	g.leavesAsFound("firewall-cmd --list-all-zones; ls -R /etc/firewalld", func() {
		step(g.Lab, "pods work", func(*testing.T) {
			g.install()
			g.firewall("firewalld")
			g.serves()
		})
		step(g.Lab, "a reload", func(*testing.T) {
			g.Run("firewall-cmd", "--reload")
			g.works()
			g.serves()
			g.Ready()
		})
	})
}

func TestVMWithDocker(t *testing.T) {
	g := newGuest(t, debian)
	g.Run("systemctl", "start", "docker")
	has(t, g.Run("iptables", "-S", "FORWARD"), "-P FORWARD DROP")
	g.leavesAsFound("iptables -S; iptables -t nat -S; docker network ls", func() {
		step(g.Lab, "pods work", func(*testing.T) {
			g.install()
			g.firewall("iptables")
			g.serves()
		})
	})
}

func TestVMWithNetworkManager(t *testing.T) {
	g := newGuest(t, debian)
	g.Run("sh", "-ec", `ip address flush dev eth0
		systemctl start NetworkManager
		nmcli connection add type ethernet ifname eth0 con-name lan ipv4.method manual ipv4.addresses 10.1.0.20/24 ipv4.gateway 10.1.0.1
		nmcli connection up lan`)
	g.leavesAsFound("ls /etc/NetworkManager/*.d /etc/NetworkManager/system-connections; ls /sys/class/net; ip rule", func() {
		step(g.Lab, "pods work", func(*testing.T) {
			g.install()
			g.serves()
		})
		step(g.Lab, "NetworkManager restarts, and moves the node", func(*testing.T) {
			g.Run("sh", "-ec", "systemctl restart NetworkManager; nmcli connection modify lan ipv4.addresses 10.1.0.21/24; nmcli connection up lan")
			g.Address = "10.1.0.21"
			g.works()
			g.serves()
			g.Ready()
		})
	})
}

func TestVMPlain(t *testing.T) {
	g := newGuest(t, lab.Machine{Arch: lab.AMD64, MemoryMiB: 512})
	step(g.Lab, "pods work", func(t *testing.T) {
		g.install()
		g.serves()
		same(t, "firewalls", len(g.Ready().Firewalls), 0)
	})
	step(g.Lab, "the kernel's limits", func(t *testing.T) {
		same(t, "nf_conntrack_max", g.Run("cat", "/proc/sys/net/netfilter/nf_conntrack_max"), "131072")
		for pattern, want := range map[string]string{"^/usr/local/bin/rove agent": "-999", "^containerd ": "-999", "^coredns": "-999", "^/probe": "1000"} {
			same(t, "the OOM score of "+pattern, g.Run("sh", "-c", `cat /proc/$(pgrep -f "$0")/oom_score_adj`, pattern), want)
		}
	})
	step(g.Lab, "a memory limit is enforced", func(*testing.T) {
		g.server.Apply(hogYAML)
		g.Eventually("the OOM killer", says("OOMKilled", func() (string, error) {
			time.Sleep(time.Second) // each look starts a large program
			return g.server.Try("rove", "kubectl", "get", "pod", "hog")
		}))
		has(t, g.Run("dmesg"), "Memory cgroup out of memory")
	})
	step(g.Lab, "a shutdown stops the pods, and they return at another address", func(t *testing.T) {
		g.Run("systemd-run", "--on-active=1", "systemctl", "poweroff")
		g.AwaitOff()
		g.PowerOn("10.1.0.21")
		journal := g.Run("journalctl", "--boot=-1", "--output=cat", "--identifier=systemd", "--identifier=rove")
		has(t, journal, "The pods have stopped")
		if strings.Contains(journal, "timed out") {
			t.Fatalf("the shutdown had to wait:\n%s", journal)
		}
		g.works()
		g.serves()
	})
}

func TestVMImageUnderDocker(t *testing.T) {
	machine := debian
	machine.Files, _ = filepath.Glob(filepath.Join(lab.Bin(), "../dist/rove-*-image-amd64.tar"))
	g := newGuest(t, machine)
	through := []string{"docker", "exec", "vm"}
	step(g.Lab, "it joins, and runs a pod", func(*testing.T) {
		g.Run(append([]string{"sh", "-ec", `systemctl start docker
			docker load -i /mnt/rove-*-image-amd64.tar
			docker network create --driver macvlan --subnet 10.1.0.0/24 --ip-range 10.1.0.128/25 -o parent=eth0 lan
			docker run -d --name vm --hostname vm --network lan --privileged --stop-timeout 90 -v vm:/var/lib/rove -v /lib/modules:/lib/modules:ro \
				-v /mnt/probe.tar:/var/lib/rove/agent/images/probe.tar:ro rove "$@"`, "sh"}, joinGuest...)...)
		g.deploy()
		g.Address = g.Ready(through...).Address.Addr.String()
		g.serves()
	})
	step(g.Lab, "it follows the address that it has after a restart", func(t *testing.T) {
		g.Run("sh", "-ec", "docker stop vm; docker run -d --network lan --ip $0 --entrypoint sleep rove 1d; docker start vm", g.Address)
		g.works()
		after := g.Ready(through...).Address.Addr.String()
		if after == g.Address {
			t.Fatalf("it is still at %s", after)
		}
		g.Address = after
		g.serves()
	})
}

func TestVMOnARM64(t *testing.T) {
	g := newGuest(t, lab.Machine{Arch: lab.ARM64, MemoryMiB: 1024})
	g.GiveImage()
	g.Run(append([]string{"sh", "-ec", `mkdir -p /usr/local/bin && cp /mnt/rove /usr/local/bin; setsid rove "$@" </dev/null >/dev/console 2>&1 &`, "sh"}, joinGuest...)...)
	g.deploy()
	g.serves()
	g.Ready()
	same(t, "the architecture", g.server.Kubectl("get", "node", "vm", "-o", "jsonpath={.status.nodeInfo.architecture}"), "arm64")
	same(t, "exec", g.server.Kubectl("exec", "near", "--", "/probe", "name"), "near")
}
