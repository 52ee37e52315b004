package stage

import (
	"fmt"
	"os"
	"strings"

	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"rove/test/lab"
)

// KubeadmKubeconfig is where kubeadm puts a kubeconfig that works from the start.
const KubeadmKubeconfig = "/etc/kubernetes/super-admin.conf"

// kubeadmPath finds upstream's own programs, each of the version that rove has.
const kubeadmPath = "PATH=/usr/local/bin:/run/lab/bin/kubeadm:/run/lab/bin/payload:/usr/sbin:/usr/bin:/sbin:/bin"

// These differ from the defaults only where the lab needs it, and so that the one node takes pods.
const (
	kubeadmConfig = `apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
nodeRegistration: {taints: [], criSocket: "unix:///run/containerd/containerd.sock"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: %s
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
volumePluginDir: /var/lib/kubelet/volume-plugins
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: 5%%, imagefs.available: 5%%}
`
	containerdConfig = `version = 3
[plugins."io.containerd.cri.v1.images".pinned_images]
sandbox = %q
[plugins."io.containerd.cri.v1.runtime"]
restrict_oom_score_adj = true
cni.bin_dirs = ["/run/lab/bin/payload"]
`
	bridgeConfig = `{"cniVersion": "1.0.0", "name": "bridge", "plugins": [
	{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": "10.42.0.0/24"}},
	{"type": "portmap", "capabilities": {"portMappings": true}}
]}`
)

// PrepareKubeadm makes a host what kubeadm's manual asks for: containerd runs, and has its images and a CNI.
func (n *Node) PrepareKubeadm() *Node {
	n.Helper()
	n.install("kubeadm/kubeadm", "kubeadm/kubelet", "kubeadm/kube-proxy", "kubeadm/containerd", "payload/containerd-shim-runc-v2", "payload/runc")
	version := n.Run(kubeadmPath, "kubeadm", "version", "-o", "short")
	n.Write("/etc/kubeadm.yaml", fmt.Sprintf(kubeadmConfig, version))
	n.Write("/etc/cni/net.d/10-bridge.conflist", bridgeConfig)
	for image := range strings.FieldsSeq(n.Run(kubeadmPath, "kubeadm", "config", "images", "list", "--kubernetes-version", version)) {
		switch program, _, _ := strings.Cut(image[strings.LastIndex(image, "/")+1:], ":"); program {
		case "pause":
			n.Write("/etc/containerd/config.toml", fmt.Sprintf(containerdConfig, image))
			NewRecipe(n.Lab, image, oci.ImageConfig{Entrypoint: []string{"/pause"}}).Program("pause", "payload/pause").To(n)
		case "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler":
			NewRecipe(n.Lab, image, oci.ImageConfig{}).Program("usr/local/bin/"+program, "kubeadm/"+program).To(n)
		}
	}
	n.Host.Start(kubeadmPath, "containerd")
	n.Eventually("containerd", func() error { _, err := n.Try(kubeadmPath, "ctr", "version"); return err })
	n.Run(kubeadmPath, "sh", "-ec", `for image in $0/agent/images/*; do ctr -n k8s.io images import --local $image; done`, DataDir)
	return n
}

// KubeadmInit starts kubeadm, and the kubelet as systemd would. Of the add-ons there is no DNS, and kube-proxy is
// a plain process, which spares kubeadm their pods.
func (n *Node) KubeadmInit() *lab.Process {
	n.Helper()
	process := n.Host.Start(kubeadmPath, "sh", "-c", "kubeadm init --config /etc/kubeadm.yaml --skip-phases preflight,addon && touch /run/lab/initialised")
	n.Eventually("the kubelet's settings", func() error { _, err := os.Stat(n.Path("/var/lib/kubelet/config.yaml")); return err })
	n.Host.Start(kubeadmPath, "sh", "-c", `. /var/lib/kubelet/kubeadm-flags.env &&
		exec kubelet --kubeconfig /etc/kubernetes/kubelet.conf --config /var/lib/kubelet/config.yaml $KUBELET_KUBEADM_ARGS`)
	n.Host.Start(kubeadmPath, "sh", "-c", `until [ -e /run/lab/initialised ]; do sleep 0.5; done
		exec kube-proxy --kubeconfig $0 --proxy-mode nftables --conntrack-max-per-core 0`, KubeadmKubeconfig)
	return process
}
