package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/klauspost/compress/zstd"

	"rove/internal/base/health"
	"rove/internal/node/adminapi"
	"rove/test/lab"
	"rove/test/stage"
)

const deployment = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - name: web
        image: lab.test/probe:1
        args: [serve, ":8080"]
        env: [{name: NODE, value: the-web}]
        ports: [{containerPort: 8080, hostPort: 8088}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: v1
kind: Pod
metadata: {name: client, labels: {app: client}}
spec: {containers: [{name: client, image: "lab.test/probe:1", args: [serve, ":8080"]}]}
---` + stage.ReaderYAML

// inPod returns a function that calls the probe in the pod of an app.
func inPod(n *stage.Node, app, path string) func() (string, error) {
	return func() (string, error) {
		ip, err := n.Try("rove", "kubectl", "get", "pods", "-l", "app="+app, "-o", "jsonpath={.items[0].status.podIP}")
		if err != nil || ip == "" {
			return "", fmt.Errorf("%s has no address: %w", app, err)
		}
		return n.Fetch("http://" + ip + ":8080" + path)
	}
}

func get(page string) string { return "/get?url=" + url.QueryEscape(page) }

func deploymentWorks(n *stage.Node) {
	n.Helper()
	n.Eventually("a Service from another pod", says("the-web", inPod(n, "client", get("http://web"))))
	n.Eventually("a Service from its own pod", says("the-web", inPod(n, "web", get("http://web.default.svc.cluster.local"))))
	n.Eventually("the API from a pod", says(`"clusterIP"`, inPod(n, "client", "/api")))
}

func runsDeployment(t *testing.T, n *stage.Node) {
	t.Helper()
	n.Run("rove", "status", "--wait", "3m")
	n.Apply(deployment)
	deploymentWorks(n)
	has(t, n.Kubectl("logs", "deployment/web"), "serving on :8080")
	same(t, "exec", n.Kubectl("exec", "deployment/web", "--", "/probe", "name"), "the-web")
	forward := n.Host.Start("rove", "kubectl", "port-forward", "service/web", "9000:80")
	n.Eventually("port-forward", says("the-web", func() (string, error) { return n.Fetch("http://127.0.0.1:9000") }))
	forward.End(syscall.SIGTERM)
}

func withoutIptables(n *stage.Node) *stage.Node {
	n.Run("sh", "-c", "rm -f /usr/sbin/iptables* /usr/bin/iptables* /sbin/iptables* && ! command -v iptables")
	return n
}

func TestOnlyLoopback(t *testing.T) {
	n := withoutIptables(stage.NewNode(lab.New(t), "solo", "")).Start("server")
	runsDeployment(t, n)
	has(t, n.Run("rove", "status", "--wait", "90s"), "this host has no network")
	has(t, n.Kubectl("get", "--raw", "/.well-known/openid-configuration"), `"jwks_uri":"https://kubernetes.default.svc.cluster.local/openid/v1/jwks"`)
}

func TestIptablesFallback(t *testing.T) {
	n := stage.NewNode(lab.New(t), "solo", "10.1.0.10")
	n.Run("iptables", "-P", "FORWARD", "DROP") // as Docker leaves it
	runsDeployment(t, n.Start("server", "--kube-proxy-arg", "proxy-mode=iptables"))
	has(t, n.Run("iptables", "-t", "nat", "-S", "KUBE-SERVICES"), "default/web")
	n.Eventually("a host port", says("the-web", func() (string, error) { return n.Fetch("http://10.1.0.10:8088") }))
}

func TestSingleNode(t *testing.T) {
	l := lab.New(t)
	n := withoutIptables(stage.NewNode(l, "solo", ""))
	n.Plug("eth0", "lan", "10.1.0.10/24") // and no default route
	other := stage.NewNode(l, "other", "10.1.0.20")
	n.Address = "10.1.0.10"
	runsDeployment(t, n.Start("server"))
	l.Eventually("the next command", says("kubectl get nodes", func() (string, error) { return n.Process.Output(), nil }))

	step(l, "tools", func(t *testing.T) { toolsWork(t, n, other) })
	step(l, "outside", func(*testing.T) { reachesOutside(n, other) })
	step(l, "upstream DNS", func(t *testing.T) { followsResolvConf(t, n, other) })
	step(l, "images", func(*testing.T) { importsImages(n) })
	step(l, "extensions", func(*testing.T) { extensionsWork(n, n) })
	step(l, "secrets", func(t *testing.T) { keepsSecrets(t, n) })
	step(l, "kills", func(t *testing.T) { survivesKills(t, n) })
	step(l, "crash", func(t *testing.T) { survivesCrash(t, n) })
}

func toolsWork(t *testing.T, n, other *stage.Node) {
	var versions struct{ ClientVersion, ServerVersion struct{ GitVersion string } }
	n.Must(json.Unmarshal([]byte(n.Kubectl("version", "-o", "json")), &versions))
	same(t, "kubectl's version", versions.ClientVersion.GitVersion, "v1.37.2")
	same(t, "the server's version", versions.ServerVersion.GitVersion, "v1.37.2")

	other.Write("/var/tmp/kubeconfig", strings.ReplaceAll(n.Read(stage.Kubeconfig), "127.0.0.1", n.Address))
	has(t, other.Run("kubectl", "--kubeconfig", "/var/tmp/kubeconfig", "get", "nodes", "-o", "wide"), "solo", "Ready", "control-plane", n.Address)

	has(t, n.Run("rove", "crictl", "ps"), "client", "Running")
	has(t, n.Run("rove", "ctr", "images", "list"), stage.Image)
	has(t, n.Run("rove", "completion", "bash"), "__start_rove")
	has(t, n.Run("rove", "version"), "Kubernetes v1.37.2")
	refused(t, errorOf(n.Try("rove", "server")), "exit status 1", "another rove is running")
}

func reachesOutside(n, other *stage.Node) {
	other.Host.Start("probe", "serve", ":8000")
	n.Eventually("masqueraded egress", says(n.Address, inPod(n, "client", get("http://"+other.Address+":8000/caller"))))
	n.Eventually("a host port", says("the-web", func() (string, error) { return other.Fetch("http://" + n.Address + ":8088") }))
}

func followsResolvConf(t *testing.T, n, other *stage.Node) {
	refused(t, errorOf(inPod(n, "client", "/lookup?name=first.lab.test.")()), "first.lab.test")
	startDNS(other.Host, "--address=/first.lab.test/10.9.9.1")
	n.Write("/etc/resolv.conf", "nameserver "+other.Address+"\n")
	n.Eventually("a name from the LAN's server", says("10.9.9.1", inPod(n, "client", "/lookup?name=first.lab.test.")))

	startDNS(n.Host, "--address=/second.lab.test/10.9.9.2", "--listen-address=127.0.0.53", "--bind-interfaces")
	n.Write("/etc/resolv.conf", "nameserver 127.0.0.53\n")
	n.Eventually("a name from a resolver on loopback", says("10.9.9.2", inPod(n, "client", "/lookup?name=second.lab.test.")))
}

func startDNS(h *lab.Host, args ...string) *lab.Process {
	return h.Start(append([]string{"dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv"}, args...)...)
}

func importsImages(n *stage.Node) {
	for suffix, compress := range map[string]func(io.Writer) io.WriteCloser{
		"gz":  func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
		"zst": func(w io.Writer) io.WriteCloser { z, _ := zstd.NewWriter(w); return z },
	} {
		name := "lab.test/late:" + suffix
		archive, err := stage.Archive(name)
		n.Must(err)
		var packed bytes.Buffer
		w := compress(&packed)
		n.Must(errorOf(w.Write(archive)))
		n.Must(w.Close())
		n.Write(stage.DataDir+"/agent/images/late.tar."+suffix, packed.String())
		n.Eventually("a pinned image", says(`"pinned": true`, func() (string, error) { return n.Try("rove", "crictl", "inspecti", name) }))
	}
	n.Write(stage.DataDir+"/agent/images/broken.tar", "this is no archive")
	n.Reports(health.ImageImport, "broken.tar")
	n.Ready().Run("rm", stage.DataDir+"/agent/images/broken.tar")
}

func keepsSecrets(t *testing.T, n *stage.Node) {
	n.Kubectl("create", "configmap", "open", "--from-literal", "a=plain-for-all-to-see")
	n.Kubectl("create", "secret", "generic", "hidden", "--from-literal", "a=never-on-disk")
	n.Run("grep", "-rq", "plain-for-all-to-see", stage.DataDir+"/server/etcd")
	refused(t, errorOf(n.Try("grep", "-rq", "never-on-disk", stage.DataDir+"/server/etcd")), "exit status 1")

	keys := 0
	for _, dir := range []string{"/node", "/server", "/agent"} {
		n.Must(filepath.WalkDir(n.Path(stage.DataDir+dir), func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.Name() == "containerd" || entry.Name() == "images" || entry.Name() == "etcd" {
				return fs.SkipDir
			}
			if text, _ := os.ReadFile(path); bytes.Contains(text, []byte("PRIVATE KEY")) {
				info, _ := entry.Info()
				same(t, path, info.Mode(), 0o600)
				keys++
			}
			return nil
		}))
	}
	if keys < 10 {
		t.Fatalf("found only %d keys", keys)
	}

	kubelet := []string{"rove", "kubectl", "--kubeconfig", stage.DataDir + "/agent/kubelet.kubeconfig"}
	refused(t, errorOf(n.Try(append(kubelet, "get", "secret", "hidden")...)), "Forbidden")
	refused(t, errorOf(n.Try(append(kubelet, "label", "node", "solo", "node-restriction.kubernetes.io/a=b")...)), "Forbidden")
	for _, port := range []string{"6443", "10250"} {
		refused(t, errorOf(n.Try("KUBECONFIG=/dev/null", "kubectl", "--insecure-skip-tls-verify", "--token=x", "-s", "https://127.0.0.1:"+port, "get", "--raw", "/pods")), "logged in")
	}
}

var children = []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "containerd", "kubelet", "kube-proxy", "coredns"}

func survivesKills(t *testing.T, n *stage.Node) {
	unchanged := stage.Steady([]*stage.Node{n})
	for _, child := range children {
		old := n.PIDs(child)
		same(t, "processes named "+child, len(old), 1)
		n.Signal(old[0], syscall.SIGKILL)
		n.Until("to start "+child+" again", func(s adminapi.Status) bool {
			return s.Ready && len(n.PIDs(child)) == 1 && n.PIDs(child)[0] != old[0]
		})
	}
	has(t, n.Process.Output(), "kubelet failed: signal: killed", "kubelet.log ends:")
	deploymentWorks(n)

	n.Process.End(syscall.SIGKILL)
	n.Eventually("the children to die with rove, but for the data path", func() error {
		for _, child := range children {
			if len(n.PIDs(child)) > 0 && child != "coredns" {
				return fmt.Errorf("%s is running", child)
			}
		}
		return nil
	})
	for _, derived := range []string{"server/tls/api.pem", "server/roster.json", "node/book.json", "agent/kubelet-client.pem", "agent/kubelet.kubeconfig", "bin/bridge"} {
		n.Write(stage.DataDir+"/"+derived, "damaged")
	}
	deploymentWorks(n.Start().Ready())
	n.Kubectl("run", "after", "--image", stage.Image, "--labels", "app=after", "--", "name")
	n.Eventually("a new pod", says("Completed", func() (string, error) { return n.Try("rove", "kubectl", "get", "pod", "after", "-o", "yaml") }))
	n.Kubectl("delete", "pod", "after")
	unchanged()
}

func survivesCrash(t *testing.T, n *stage.Node) {
	n.Crash()
	deploymentWorks(n.PowerOn("lan", n.Address).Ready())

	n.Stop()
	for _, key := range []string{"/node/key.pem", "/server/record.json"} {
		good := n.Read(stage.DataDir + key)
		n.Write(stage.DataDir+key, good[:len(good)/2])
		n.Start().Fails(1, key, "damaged")
		same(t, "the damaged key", n.Read(stage.DataDir+key), good[:len(good)/2])
		n.Write(stage.DataDir+key, good)
	}
	n.Run("mv", stage.DataDir+"/server/etcd", "/var/tmp/etcd")
	n.Start().Reports(health.Joining, "will not create another")
}
