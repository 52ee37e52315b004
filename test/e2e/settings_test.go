package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"rove/internal/cluster/pki"
	"rove/internal/node/adminapi"
	"rove/test/lab"
	"rove/test/stage"
)

// commandLine returns the arguments of a program on a node.
func commandLine(n *stage.Node, program string) string {
	n.Helper()
	var line []byte
	n.Eventually(program, func() error {
		for _, pid := range n.PIDs(program) {
			if line, _ = os.ReadFile(n.Path(fmt.Sprintf("/proc/%d/cmdline", pid))); len(line) > 0 {
				return nil
			}
		}
		return fmt.Errorf("it is not running")
	})
	return strings.ReplaceAll(string(line), "\x00", " ")
}

const kubeadmJoin = `apiVersion: kubeadm.k8s.io/v1beta2
kind: JoinConfiguration
discovery:
  bootstrapToken:
    apiServerEndpoint: 10.2.0.11:6443
    token: sample.1111111111111111
    caCertHashes: [%s]
  timeout: 4m0s
controlPlane:
  certificateKey: example-not-a-secret
  localApiEndpoint:
    advertiseAddress: 10.2.0.12
nodeRegistration:
  taints: []
  kubeletExtraArgs:
    node-ip: 10.2.0.12
---
apiVersion: kubeadm.k8s.io/v1beta2
kind: ClusterConfiguration
etcd:
  local:
    extraArgs:
      heartbeat-interval: "200"
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
maxPods: 77
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
metricsBindAddress: 0.0.0.0:10249
`

func TestKubeadmFile(t *testing.T) {
	l := lab.New(t)
	first, second := stage.NewNode(l, "first", "10.1.0.11"), stage.NewNode(l, "second", "10.1.0.12")
	for i, n := range []*stage.Node{first, second} {
		n.Address = fmt.Sprint("10.2.0.", 11+i)
		n.Plug("eth1", "private", n.Address+"/24")
	}
	first.Start("server", "--token", "sample.1111111111111111", "--node-ip", first.Address)
	hash := first.Until("to be ready", func(s adminapi.Status) bool { return s.Ready }).CACertHash
	// This is kubeadm's own recipe for the hash.
	has(t, first.Run("sh", "-c", "openssl x509 -pubkey -noout -in "+stage.DataDir+"/server/tls/serving-ca.crt | openssl pkey -pubin -outform der | sha256sum"), hash[len("sha256:"):])

	step(l, "a wrong CA hash", func(*testing.T) {
		second.Write("/etc/join.yaml", fmt.Sprintf(kubeadmJoin, "sha256:"+strings.Repeat("0", 64)))
		second.Start("server", "--config", "/etc/join.yaml").Fails(1, "does not match ca-cert-hash")
	})

	step(l, "the join", func(t *testing.T) {
		second.Write("/etc/join.yaml", fmt.Sprintf(kubeadmJoin, hash))
		has(t, second.Run("rove", "config", "check", "--config", "/etc/join.yaml"), "sound")
		second.Start().Ready().Voters("first", "second")
		has(t, second.Process.Output(), "/etc/join.yaml:11: localApiEndpoint is usually written localAPIEndpoint", "no need of JoinConfiguration.controlPlane.certificateKey")
		has(t, commandLine(second, "etcd"), "--heartbeat-interval=200")
	})

	step(l, "the fields take effect", func(t *testing.T) {
		stage.Deploy(first, second)
		linkedThrough(first, "second", second.Address)
		has(t, first.Run("bridge", "fdb", "show", "dev", "rove.vxlan"), "dst "+second.Address)
		has(t, second.Run("rove", "token", "create"), "https://"+second.Address+":6443")
		for _, port := range []string{"6443", "10250"} {
			second.Eventually("the certificate on port "+port, says(second.Address, certified(second, port)))
		}
		same(t, "the kubelet's limit", first.Kubectl("get", "node", "second", "-o", "jsonpath={.status.capacity.pods}"), "77")
		same(t, "kube-proxy's mode", fetched(first, "http://"+second.Address+":10249/proxyMode"), "nftables")
	})
}

// startRegistry runs Debian's registry with TLS and a password, and returns its CA.
func startRegistry(n *stage.Node) []byte {
	ca, err := pki.NewCA("the registry's")
	n.Must(err)
	key, err := pki.NewKey()
	n.Must(err)
	certificate, err := ca.Issue(pki.Leaf{Name: n.Name, Hosts: []string{n.Address}}, &key.PublicKey, time.Now())
	n.Must(err)
	hash, err := bcrypt.GenerateFromPassword([]byte(stage.Password), bcrypt.MinCost)
	n.Must(err)
	n.Write("/etc/lab/bundle.pem", string(certificate)+string(pki.EncodeKey(key)))
	n.Write("/etc/lab/passwords", "puller:"+string(hash)+"\n")
	n.Write("/etc/lab/registry.yml", `version: 0.1
storage: {filesystem: {rootdirectory: /var/lib/registry}}
auth: {htpasswd: {realm: lab, path: /etc/lab/passwords}}
http: {addr: ":5000", tls: {certificate: /etc/lab/bundle.pem, key: /etc/lab/bundle.pem}}
`)
	n.Host.Start("docker-registry", "serve", "/etc/lab/registry.yml")
	return ca.Certificate.PEM()
}

const registriesYAML = `
mirrors:
  plain.test: {endpoint: ["https://10.1.0.5:5000"]}
  renamed.test: {endpoint: ["https://10.1.0.5:5000"], rewrite: {"^upstream/(.*)": "team/$1"}}
configs:
  "10.1.0.5:5000":
    auth: {username: puller, password: %q}
    tls: {ca_file: /etc/rove/registry.crt}
`

func runs(server *stage.Node, name, image, spec string) {
	server.Helper()
	server.Kubectl("run", name, "--image", image, "--overrides", `{"spec": {`+spec+`}}`, "serve", ":8080")
	server.Eventually("the pod "+name, says("serving on", func() (string, error) { return server.Try("rove", "kubectl", "logs", name) }))
}

func TestRegistriesAndRuntimes(t *testing.T) {
	l := lab.New(t)
	ca := startRegistry(stage.NewNode(l, "registry", "10.1.0.5"))
	server := stage.NewNode(l, "server", "10.1.0.10").Start("server").Ready()
	server.Eventually("the push", func() error {
		return errorOf(server.Try("rove", "ctr", "images", "push", "--local", "--skip-verify", "--user", "puller:"+stage.Password, "10.1.0.5:5000/team/app:1", stage.Image))
	})

	step(l, "mirrors, drop-ins and a RuntimeClass", func(t *testing.T) {
		agent := stage.NewNode(l, "agent", "10.1.0.20")
		agent.Run("rm", stage.DataDir+"/agent/images/probe.tar")
		agent.Write("/etc/rove/registry.crt", string(ca))
		agent.Write("/etc/rove/registries.yaml", "mirrors: {plain.test: {endpoints: []}}")
		agent.Join("agent", server).Fails(2, "/etc/rove/registries.yaml: line 1: field endpoints not found")
		agent.Write("/etc/rove/registries.yaml", fmt.Sprintf(registriesYAML, stage.Password))
		agent.Write("/etc/rove/kubelet.conf.d/pods.conf", "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nmaxPods: 55\n")
		agent.Write("/etc/rove/containerd.conf.d/lines.toml", "version = 3\n[plugins.'io.containerd.cri.v1.runtime']\nmax_container_log_line_size = 4321\n")
		// NVIDIA's runtime is a wrapper around runc too.
		agent.Write("/usr/local/bin/nvidia-container-runtime", "#!/bin/sh\ntouch /run/nvidia-ran\nexec "+stage.DataDir+"/bin/runc \"$@\"\n")
		agent.Run("chmod", "+x", "/usr/local/bin/nvidia-container-runtime")
		agent.Start().Ready()

		runs(server, "renamed", "renamed.test/upstream/app:1", `"nodeName": "agent"`)
		runs(server, "plain", "plain.test/team/app:1", `"nodeName": "agent", "runtimeClassName": "nvidia"`)
		agent.Run("test", "-e", "/run/nvidia-ran")
		same(t, "the kubelet's limit", server.Kubectl("get", "node", "agent", "-o", "jsonpath={.status.capacity.pods}"), "55")
		has(t, agent.Run("rove", "crictl", "info"), "4321")
		refused(t, errorOf(agent.Try("grep", "-rF", stage.Password, stage.DataDir+"/logs")), "exit status 1")
	})

	step(l, "the host's own containerd", func(*testing.T) {
		// The host's own containerd, which here is the same program with other folders.
		other := stage.NewNode(l, "other", "10.1.0.30").Join("agent", server, "--container-runtime-endpoint", "/run/other.sock")
		other.Reports("reconcile", "waiting for unix:///run/other.sock")
		other.Write("/etc/other.toml", `version = 3
root = "/var/lib/other"
grpc.address = "/run/other.sock"
[plugins.'io.containerd.cri.v1.images']
pinned_images.sandbox = "lab.test/pause:1"
[plugins.'io.containerd.cri.v1.runtime']
restrict_oom_score_adj = true
`)
		other.Give("lab.test/pause:1", "payload/pause")
		other.Host.Start("bash", "-c", "PATH=$PATH:"+stage.DataDir+"/bin exec -a containerd /run/lab/bin/payload/rove-containerd --config /etc/other.toml")
		other.Ready()
		runs(server, "outside", stage.Image, `"nodeName": "other"`)
		other.Run("test", "!", "-e", stage.DataDir+"/agent/containerd")
	})
}

func TestK3sSettings(t *testing.T) {
	l := lab.New(t)
	server := stage.NewNode(l, "server", "10.1.0.10")
	server.Plug("eth1", "other", "10.2.0.10/24")
	server.Write("/etc/rancher/k3s/config.yaml", `
bind-address: 10.1.0.10
lb-server-port: 7444
egress-selector-mode: disabled
log: /var/log/rove-console
v: 1
etcd-expose-metrics: true
supervisor-metrics: true
enable-pprof: true
secrets-encryption: true
secrets-encryption-provider: aescbc
write-kubeconfig-group: users
write-kubeconfig-name: shed
node-external-dns: shed.example
kube-apiserver-arg: --event-ttl=2h
kube-controller-manager-arg: terminated-pod-gc-threshold=9
kube-scheduler-arg: bind-address=0.0.0.0
kube-proxy-arg: metrics-bind-address=0.0.0.0
kubelet-arg: [max-pods=66, node-labels=room=hall]
`)

	step(l, "a k3s server's file", func(t *testing.T) {
		has(t, server.Run("sh", "-c", "rove config check 2>&1"), "give --config /etc/rancher/k3s/config.yaml")
		server.Start("server", "--config", "/etc/rancher/k3s/config.yaml").Ready()
		for program, arg := range map[string]string{
			"kube-apiserver": "--event-ttl=2h", "kube-controller-manager": "--terminated-pod-gc-threshold=9", "kube-scheduler": "--bind-address=0.0.0.0",
			"kube-proxy": "--metrics-bind-address=0.0.0.0", "kubelet": "--max-pods=66",
		} {
			has(t, commandLine(server, program), arg, "--v=1")
		}
		has(t, server.Kubectl("get", "node", "-l", "room=hall", "-o", "jsonpath={..addresses}"), "shed.example")
		has(t, server.Run("ss", "-ltn"), "10.1.0.10:6443", "10.1.0.10:10250", "127.0.0.1:7444")
		has(t, server.Read("/var/log/rove-console"), "Created cluster")
		same(t, "the kubeconfig's group and context", server.Run("stat", "-c%G", stage.Kubeconfig)+" "+server.Kubectl("config", "current-context"), "users shed")
		runs(server, "bound", stage.Image, "")
		server.Kubectl("wait", "--for=create", "--for=condition=Available", "--timeout=100s", "apiservice/v1beta1.metrics.k8s.io")
		server.Kubectl("create", "secret", "generic", "it", "--from-literal=a=b")
		server.Run("grep", "-rq", "k8s:enc:aescbc:v1", stage.DataDir+"/server/etcd")
		has(t, fetched(server, "http://127.0.0.1:6446/debug/pprof/"), "goroutine")
	})

	step(l, "an RKE2 agent's flags", func(t *testing.T) {
		// An RKE2 agent's URL, in a cloud whose controller the test stands in for.
		agent := stage.NewNode(l, "agent", "10.1.0.20").Start("agent", "--server", "https://10.1.0.10:9345", "--token", server.Token(),
			"--kubelet-arg", "cloud-provider=external", "--kubelet-arg", "provider-id=lab://7").Ready()
		has(t, fetched(agent, "http://10.1.0.10:2381/metrics"), "etcd_server_has_leader 1")
		has(t, fetched(agent, "http://10.1.0.10:6446/metrics"), `rove_link_up{peer="agent"} 1`)
		refused(t, errorOf(agent.Fetch("http://10.1.0.10:6446/debug/pprof/")), "not found")
		has(t, server.Kubectl("get", "node", "agent", "-o", "jsonpath={.spec}"), "lab://7", "node.cloudprovider.kubernetes.io/uninitialized")
		server.Kubectl("patch", "node", "agent", "--subresource", "status", "--type", "json", "-p",
			`[{"op": "add", "path": "/status/addresses/-", "value": {"type": "ExternalIP", "address": "203.0.113.7"}}]`)
		runs(server, "cloudy", stage.Image, `"nodeName": "agent"`) // before the move, since this server calls the address that the Node shows
		agent.Move("10.1.0.21")
		server.Until("to hear of the move", func(s adminapi.Status) bool { return s.Peers[0].Address.String() == "10.1.0.21" })
		agent.Ready()
		same(t, "the cloud's addresses", server.Kubectl("get", "node", "agent", "-o", "jsonpath={..addresses[*].address}"), "10.1.0.20 agent 203.0.113.7")
	})
}
