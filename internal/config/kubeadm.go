package config

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"rove/internal/cluster"
)

var kubeadmVersions = []string{"kubeadm.k8s.io/v1beta1", "kubeadm.k8s.io/v1beta2", "kubeadm.k8s.io/v1beta3", "kubeadm.k8s.io/v1beta4", "kubeadm.k8s.io/v1"}

const (
	initKind    = "InitConfiguration"
	joinKind    = "JoinConfiguration"
	clusterKind = "ClusterConfiguration"
	kubeletKind = "KubeletConfiguration"
)

// document reads one of kubeadm's documents.
func (t *translation) document(root *yaml.Node) {
	kinds := map[string]struct {
		versions []string
		read     reader
	}{
		initKind:                 {kubeadmVersions, initConfiguration()},
		joinKind:                 {kubeadmVersions, joinConfiguration()},
		clusterKind:              {kubeadmVersions, clusterConfiguration()},
		"ResetConfiguration":     {kubeadmVersions, needless("rove uninstall takes no file")},
		"UpgradeConfiguration":   {kubeadmVersions, needless("rove upgrade takes no file")},
		kubeletKind:              {[]string{"kubelet.config.k8s.io/v1beta1"}, kubeletDocument.read},
		"KubeProxyConfiguration": {[]string{"kubeproxy.config.k8s.io/v1alpha1"}, proxyDocument.read},
	}
	names := slices.Sorted(maps.Keys(kinds))
	i, err := spelt(child(root, "kind").Value, names)
	if err != nil {
		t.faultf(root, "rove reads no document of the kind %w", err)
		return
	}
	name, kind := names[i], kinds[names[i]]
	if version := child(root, "apiVersion"); version == nil || !slices.Contains(kind.versions, version.Value) {
		t.faultf(root, "the apiVersion of a %s has to be %s", name, strings.Join(kind.versions, " or "))
		return
	}
	start := entry{line: root.Line, kind: name}
	switch {
	case name == joinKind && child(root, "controlPlane") == nil:
		start.role = cluster.Agent
	case name == joinKind || name == initKind:
		start.role = cluster.Server
	}
	t.kind = name
	t.shared = start.role == ""
	t.entries = append(t.entries, start)
	kind.read(t, name, root)
}

const (
	waits    = "it waits for as long as it takes"
	noPods   = "its components are not pods"
	ownFiles = "it keeps its files under data-dir"
	ownPKI   = "it makes and renews its own certificates"
)

func typeFields() fields {
	return fields{"apiVersion": ignore, "kind": ignore, "metadata": needless("it names no document")}
}

func nodeFields() fields {
	return fields{
		"nodeRegistration": object(fields{
			"name": to("node-name"), "criSocket": to("container-runtime-endpoint"), "kubeletExtraArgs": extraArgs("kubelet-arg"),
			"taints":                each(taint),
			"ignorePreflightErrors": needless("it checks only for what it cannot run without"),
			"imagePullPolicy":       needless(noPods), "imagePullSerial": needless(noPods),
		}),
		"skipPhases": each(func(t *translation, path string, node *yaml.Node) {
			if node.Value == "addon" || node.Value == "addon/kube-proxy" {
				t.set("disable-kube-proxy", node, "true")
			}
			if node.Value == "addon" || node.Value == "addon/coredns" {
				t.set("disable", node, "coredns")
			}
			if !slices.Contains([]string{"addon", "addon/kube-proxy", "addon/coredns"}, node.Value) {
				needless("it has no phase "+node.Value)(t, path, node)
			}
		}),
		"patches":  unsupported("there are no static pods to patch: use extraArgs"),
		"dryRun":   unsupported("use rove config check", "false"),
		"timeouts": needless(waits),
	}
}

func taint(t *translation, path string, node *yaml.Node) {
	parts := t.texts(path, node, "key", "value", "effect", "timeAdded")
	t.set("node-taint", node, parts["key"]+"="+parts["value"]+":"+parts["effect"])
}

func apiEndpoint() reader {
	// These are what kubeadm prints for "choose one yourself".
	unless := func(automatic ...string) func(string) string {
		return func(text string) string {
			if slices.Contains(automatic, text) {
				return ""
			}
			return text
		}
	}
	return object(fields{"advertiseAddress": through("advertise-address", unless("0.0.0.0", "::")), "bindPort": through("https-listen-port", unless("0"))})
}

func certificateKey() reader {
	return needless("the token is all that a server needs in order to join")
}

func initConfiguration() reader {
	const lasting = "this becomes the server token, which lasts; rove token create makes others"
	return object(typeFields(), nodeFields(), fields{
		"localAPIEndpoint": apiEndpoint(), "certificateKey": certificateKey(),
		"bootstrapTokens": each(object(fields{
			"token": func(t *translation, path string, node *yaml.Node) {
				if slices.ContainsFunc(t.entries, func(e entry) bool { return e.key == "token" }) {
					t.notef(node, "%s: only the first token counts; rove token create makes others", path)
					return
				}
				t.notef(node, "%s: %s", path, lasting)
				to("token")(t, path, node)
			},
			"description": needless(lasting), "ttl": needless(lasting), "expires": needless(lasting), "usages": needless(lasting), "groups": needless(lasting),
		})),
	})
}

func joinConfiguration() reader {
	return object(typeFields(), nodeFields(), fields{
		"caCertPath":   needless(ownFiles),
		"controlPlane": object(fields{"localAPIEndpoint": apiEndpoint(), "certificateKey": certificateKey()}),
		"discovery": object(fields{
			"bootstrapToken": object(fields{
				"token": to("token"), "apiServerEndpoint": to("server"), "caCertHashes": to("ca-cert-hash"),
				"unsafeSkipCAVerification": needless("a server always has to prove that it knows the token"),
			}),
			"tlsBootstrapToken": to("token"), "timeout": needless(waits),
			"file": unsupported("rove joins by a token: use discovery.bootstrapToken"),
		}),
	})
}

func controlPlaneEndpoint(t *translation, path string, node *yaml.Node) {
	seed, err := ParseSeed(node.Value)
	if err != nil {
		to("tls-san")(t, path, node) // which says what is wrong with it
		return
	}
	t.set("tls-san", node, seed.Host)
	t.entries = append(t.entries, entry{line: node.Line, endpoint: seed})
}

func extraVariable(setting string) reader {
	return func(t *translation, path string, node *yaml.Node) {
		if child(node, "valueFrom") != nil {
			t.faultf(node, "%s.valueFrom: rove's components are not pods: give a value", path)
			return
		}
		variable := t.texts(path, node, "name", "value")
		t.set(setting, node, variable["name"]+"="+variable["value"])
	}
}

func extraVolume(t *translation, path string, node *yaml.Node) {
	volume := t.texts(path, node, "name", "hostPath", "mountPath", "readOnly", "pathType")
	if filepath.Clean(volume["hostPath"]) != filepath.Clean(volume["mountPath"]) {
		t.faultf(node, "%s: %s: name %s in extraArgs, and leave this out", path, hostFiles, volume["hostPath"])
		return
	}
	needless(hostFiles)(t, path, node)
}

func clusterConfiguration() reader {
	image := fields{"imageRepository": needless(noPods), "imageTag": needless(noPods)}
	component := func(program string) fields {
		return fields{"extraArgs": extraArgs(program + "-arg"), "extraEnvs": each(extraVariable(program + "-extra-env")), "extraVolumes": each(extraVolume)}
	}
	return object(typeFields(), fields{
		"clusterName":          to("write-kubeconfig-name"),
		"controlPlaneEndpoint": controlPlaneEndpoint,
		"networking":           object(fields{"podSubnet": to("cluster-cidr"), "serviceSubnet": to("service-cidr"), "dnsDomain": to("cluster-domain")}),
		"apiServer":            object(component("kube-apiserver"), fields{"certSANs": to("tls-san"), "timeoutForControlPlane": needless(waits)}),
		"controllerManager":    object(component("kube-controller-manager")),
		"scheduler":            object(component("kube-scheduler")),
		"etcd": object(fields{
			"local": object(image, component("etcd"), fields{"dataDir": needless(ownFiles), "serverCertSANs": needless(ownPKI), "peerCertSANs": needless(ownPKI)}),
			"external": object(fields{
				"httpEndpoints": needless("it checks etcd's health at endpoints"),
				"caFile":        to("datastore-cafile"), "certFile": to("datastore-certfile"), "keyFile": to("datastore-keyfile"),
				"endpoints": func(t *translation, path string, node *yaml.Node) {
					urls, err := scalars(node)
					if err != nil {
						t.faultf(node, "%s: %w", path, err)
					}
					t.set("datastore-endpoint", node, strings.Join(urls, ","))
				},
			}),
		}),
		"dns": object(image, fields{"type": unsupported("rove's DNS is CoreDNS", "CoreDNS"), "disabled": through("disable", func(text string) string {
			switch off, err := ParseBool(text); {
			case err != nil:
				return text
			case off:
				return "coredns"
			}
			return ""
		})}),
		"proxy":             object(fields{"disabled": to("disable-kube-proxy")}),
		"featureGates":      needless("these are kubeadm's own; Kubernetes's are feature-gates in extraArgs"),
		"kubernetesVersion": needless("it runs the Kubernetes that it holds"),
		"imageRepository":   needless(noPods), "useHyperKubeImage": needless(noPods), "certificatesDir": needless(ownFiles),
		"encryptionAlgorithm": needless(ownPKI), "certificateValidityPeriod": needless(ownPKI), "caCertificateValidityPeriod": needless(ownPKI),
	})
}
