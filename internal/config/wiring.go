package config

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"rove/internal/base/wellknown"
)

// The settings that hold components' arguments.
const (
	kubeletArg    = "kubelet-arg"
	proxyArg      = "kube-proxy-arg"
	etcdArg       = "etcd-arg"
	apiServerArg  = "kube-apiserver-arg"
	controllerArg = "kube-controller-manager-arg"
	schedulerArg  = "kube-scheduler-arg"
)

const (
	clusterCIDR  = "cluster-cidr"
	serviceCIDR  = "service-cidr"
	nodeMaskIPv4 = "node-cidr-mask-size-ipv4"
	nodeMaskIPv6 = "node-cidr-mask-size-ipv6"
)

// wiring has a rule for each flag of a component that is not simply passed on.
type wiring map[string]flagRule

// flagRule says what becomes of a flag. The first part that applies counts.
type flagRule struct {
	// anyway is true of the values that ask for nothing new. They get a note.
	anyway  func(value string) bool
	because string
	// means returns the setting that the flag stands for.
	means func(value string) string
	// refuses is for a flag that rove depends on, and instead names the setting to use, if there is one.
	refuses bool
	instead string
}

var fixed = flagRule{refuses: true}

func replacedBy(setting string) flagRule { return flagRule{refuses: true, instead: setting} }

func means(setting string) flagRule {
	return flagRule{means: func(string) string { return setting }}
}

// except lets these values through with a note.
func (r flagRule) except(values ...string) flagRule {
	r.anyway = func(value string) bool { return slices.Contains(values, strings.ToLower(value)) }
	r.because = "that is so anyway"
	return r
}

// needlessFlag takes any value with a note.
func needlessFlag(because string) flagRule {
	return flagRule{anyway: func(string) bool { return true }, because: because}
}

// generated matches what other distributions make themselves, which hardening guides name. People keep files of their own
// in the same folders, so a folder alone does not tell.
var generated = regexp.MustCompile(`^(unix://)?(` + strings.Join([]string{
	`/var/lib/rancher/(k3s|rke2)/server/(tls|cred)/.+`,
	`/var/lib/rancher/(k3s|rke2)/agent/((client|server|serving)-[\w-]+\.(crt|key)|\w+\.kubeconfig|etc/resolv\.conf)`,
	`/etc/kubernetes/pki/(etcd/)?(ca|peer|apiserver|apiserver-kubelet-client)\.(crt|key)`,
	`/etc/kubernetes/(kubelet|bootstrap-kubelet|controller-manager|scheduler)\.conf`,
	`/var/lib/kubelet/pki/kubelet[\w.-]+`,
	`/run/k3s/containerd/containerd\.sock`,
}, "|") + `)$`)

const makesItsOwn = "it makes its own"

// exceptGenerated lets through, with a note, a path of what another distribution would have made.
func (r flagRule) exceptGenerated() flagRule {
	r.anyway = generated.MatchString
	r.because = makesItsOwn
	return r
}

// insecureAddress is where a component once listened without TLS.
var insecureAddress = needlessFlag("Kubernetes no longer has a port without TLS; bind-address is for the other")

// dropped is a flag that Kubernetes no longer has, and these values of it are how it now always works.
func dropped(values ...string) flagRule {
	r := flagRule{}.except(values...)
	r.because = "Kubernetes now always works that way"
	return r
}

// nodeMask is the flag for a cluster of one family, which its value tells.
func nodeMask(value string) string {
	if bits, _ := strconv.Atoi(value); bits > 32 {
		return nodeMaskIPv6
	}
	return nodeMaskIPv4
}

var wirings = map[string]wiring{
	kubeletArg: {
		"node-ip": means("node-ip"), "node-labels": means("node-label"), "register-with-taints": means("node-taint"),
		"hostname-override": means("node-name"), "cluster-dns": means("cluster-dns"), "cluster-domain": means("cluster-domain"),
		"config-dir": means("kubelet-config-dir"), "container-runtime-endpoint": means("container-runtime-endpoint").exceptGenerated(),
		"address":    replacedBy("bind-address").except("0.0.0.0", "::"),
		"kubeconfig": fixed.exceptGenerated(), "bootstrap-kubeconfig": fixed.exceptGenerated(), "register-node": fixed.except("true"),
		"port": fixed.except(strconv.Itoa(wellknown.KubeletPort)), "healthz-port": fixed.except(strconv.Itoa(wellknown.KubeletHealthPort)),
		"healthz-bind-address": fixed.except("127.0.0.1"),
		"tls-cert-file":        fixed.exceptGenerated(), "tls-private-key-file": fixed.exceptGenerated(), "client-ca-file": fixed.exceptGenerated(),
		"rotate-certificates": needlessFlag(ownPKI), "rotate-server-certificates": needlessFlag(ownPKI),
		"container-runtime": dropped("remote"), "network-plugin": dropped("cni"),
		"pod-infra-container-image": needlessFlag("the runtime chooses that image; rove's takes pause-image"),
	},
	proxyArg: {
		"hostname-override": means("node-name"), "cluster-cidr": means(clusterCIDR),
		"config": replacedBy("kube-proxy-configuration"), "kubeconfig": fixed.exceptGenerated(), "master": fixed,
	},
	etcdArg: {
		"data-dir": replacedBy("data-dir"), "force-new-cluster": replacedBy("cluster-reset").except("false"),
		"name": fixed, "config-file": fixed, "wal-dir": fixed, "listen-client-urls": fixed, "advertise-client-urls": fixed,
		"listen-peer-urls": fixed, "initial-advertise-peer-urls": fixed, "initial-cluster": fixed,
		"initial-cluster-state": fixed, "initial-cluster-token": fixed,
		"peer-cert-file": fixed.exceptGenerated(), "peer-key-file": fixed.exceptGenerated(), "peer-trusted-ca-file": fixed.exceptGenerated(),
		"peer-client-cert-auth": fixed.except("true"),
	},
	apiServerArg: {
		"secure-port": means("https-listen-port"), "advertise-address": means("advertise-address").except("0.0.0.0", "::"),
		"service-cluster-ip-range": means(serviceCIDR), "service-node-port-range": means("service-node-port-range"),
		"tls-cert-file": replacedBy("tls-san").exceptGenerated(), "tls-private-key-file": replacedBy("tls-san").exceptGenerated(),
		"bind-address": replacedBy("bind-address").except("0.0.0.0", "::"), "etcd-servers": replacedBy("datastore-endpoint"),
		"egress-selector-config-file": replacedBy("egress-selector-mode"), "enable-aggregator-routing": fixed.except("true"),
		"client-ca-file": fixed.exceptGenerated(), "kubelet-certificate-authority": fixed.exceptGenerated(),
		"kubelet-client-certificate": fixed.exceptGenerated(), "kubelet-client-key": fixed.exceptGenerated(),
		"encryption-provider-config":      replacedBy("secrets-encryption-provider").exceptGenerated(),
		"endpoint-reconciler-type":        needlessFlag("it keeps the kubernetes Service's endpoints itself"),
		"kubelet-preferred-address-types": needlessFlag("it reaches kubelets wherever they are"),
		"insecure-port":                   dropped("0"), "kubelet-https": dropped("true"), "cloud-provider": dropped("external"),
		"insecure-bind-address": insecureAddress, "address": insecureAddress,
	},
	controllerArg: {
		"cluster-cidr": means(clusterCIDR), "service-cluster-ip-range": means(serviceCIDR),
		"node-cidr-mask-size": {means: nodeMask}, nodeMaskIPv4: means(nodeMaskIPv4), nodeMaskIPv6: means(nodeMaskIPv6),
		"allocate-node-cidrs": needlessFlag("every Node gets a pod range, which a CNI of your own may pass over"),
		"kubeconfig":          fixed.exceptGenerated(), "master": fixed, "root-ca-file": fixed.exceptGenerated(),
		// The controller manager does not start with these beside rove's flags for each signer.
		"cluster-signing-cert-file": fixed.exceptGenerated(), "cluster-signing-key-file": fixed.exceptGenerated(),
		"port": dropped("0"), "address": insecureAddress, "horizontal-pod-autoscaler-use-rest-clients": dropped("true"),
		"pod-eviction-timeout": needlessFlag("Kubernetes now goes by pods' tolerations; see kube-apiserver's default-unreachable-toleration-seconds"),
	},
	schedulerArg: {"kubeconfig": fixed.exceptGenerated(), "master": fixed, "port": dropped("0"), "address": insecureAddress},
}
