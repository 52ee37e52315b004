package config

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"

	"rove/internal/cluster"
)

const clusterDocument = "apiVersion: kubeadm.k8s.io/v1beta3\nkind: ClusterConfiguration\n"

// A row is a file, and words that have to be in the outcome: every setting as name:[values], the notes, and the faults.
type outcomeRow struct {
	role       cluster.Role
	text, want string
}

func outcomes(t *testing.T, accepted bool, rows []outcomeRow) {
	t.Helper()
	for _, row := range rows {
		src := Sources{Role: row.role, File: file(t, row.text)}
		resolved, _ := Resolve(src)
		all, err := values(src)
		got := fmt.Sprint(err, resolved.Warnings, all, " backend=", resolved.Cluster.Backend, " off=", resolved.Cluster.Addons.Off)
		for want := range strings.SplitSeq(row.want, " & ") {
			if (err == nil) != accepted || !strings.Contains(got, want) {
				t.Errorf("%s\nwant %q and accepted=%t, got %s", row.text, want, accepted, got)
			}
		}
	}
}

func TestAcceptedKinds(t *testing.T) {
	const server, agent = cluster.Server, cluster.Agent
	outcomes(t, true, []outcomeRow{
		{
			agent, "server: https://192.0.2.10:9345\ntoken: example-token\ncluster-cidr: 10.42.0.0/16\nservice-cidr: 10.43.0.0/16",
			":3: cluster-cidr has nothing to act on here & :4: service-cidr has nothing to act on here",
		},
		{server, clusterDocument + "networking: {podSubnet: 10.200.0.0/16}", "service-cidr:[10.96.0.0/12] & cluster-dns:[10.96.0.10]"},
		{server, clusterDocument + "networking: {podSubnet: 10.100.0.0/16}", "service-cidr:[10.43.0.0/16] & 10.96.0.0/12, does not fit"},
		{server, clusterDocument + "networking: {podSubnet: 10.100.0.0/16}\n---\nserver: a.example", "<nil> [] "},
		{server, clusterDocument + "---\nserver: a.example\nbootstrap-expect: 3", "service-cidr:[10.96.0.0/12]"},
		{server, clusterDocument + "networking: {serviceSubnet: 10.9.0.0/16}", "service-cidr:[10.9.0.0/16] & cluster-dns:[10.9.0.10]"},
		{server, clusterDocument + "controlPlaneEndpoint: lb.example:8443", "tls-san:[lb.example] & port 8443 is dropped & --server lb.example:8443"},
		{server, clusterDocument + "controlPlaneEndpoint: lb.example:6443", "<nil> [] "},
		{server, clusterDocument + "controlPlaneEndpoint: lb.example:6443\n---\nhttps-listen-port: 7443", "port 6443 is dropped"},
		{server, clusterDocument + "metadata: {name: anything}", "no need of ClusterConfiguration.metadata"},
		{server, "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nmetadata: {name: a}\nmaxPods: 9", `kubelet-configuration:[{"maxPods":9}]`},
		{server, clusterDocument + "scheduler: {extraEnvs: [{name: TZ, value: UTC}]}", "kube-scheduler-extra-env:[TZ=digest:"},
		{server, "kube-controller-manager-arg: [node-cidr-mask-size-ipv4=22]", "node-cidr-mask-size-ipv4:[22] & kube-controller-manager-arg:[]"},
		{server, "kube-controller-arg: [node-cidr-mask-size=26]", "node-cidr-mask-size-ipv4:[26]"},
		{server, "kube-controller-arg: [node-cidr-mask-size=80]", "node-cidr-mask-size-ipv6:[80] & node-cidr-mask-size-ipv4:[24]"},
		{server, "kube-controller-manager-arg: [allocate-node-cidrs, cluster-cidr=10.9.0.0/16]", "no need of kube-controller-manager-arg allocate-node-cidrs & cluster-cidr:[10.9.0.0/16]"},
		{server, "kube-apiserver-arg: [enable-aggregator-routing=true, service-node-port-range=1-65535]", "so anyway & service-node-port-range:[1-65535] & kube-apiserver-arg:[]"},
		{agent, "kubelet-arg: [rotate-server-certificates=true, client-ca-file=/var/lib/rancher/k3s/agent/client-ca.crt]", "makes and renews & it makes its own & kubelet-arg:[]"},
		{agent, "node-name: a\nkubelet-arg: [hostname-override=a, cluster-dns=10.43.0.10]", "node-name:[a] & cluster-dns:[10.43.0.10]"},
		{server, "ingress-controller: none", "traefik:true"},
		{server, "ingress-controller: traefik", "traefik:false"},
		{server, "ingress-controller: ingress-nginx", "traefik:false & nor its annotations"},
		{server, "ingress-controller: traefik\ndisable: rke2-traefik\nenable-servicelb: false", "traefik:true & servicelb:true"},
		{
			server, "profile: cis\nkube-apiserver-extra-env: TZ=UTC\nkube-proxy-extra-mount: [\"/lib/modules:/lib/modules:ro\"]",
			"profile:[cis] & it does not run etcd as a user of its own & kube-apiserver-extra-env:[TZ=digest: & kube-proxy-extra-mount has no effect",
		},
		{server, "ingress-controller: traefik\ndisable: rke2-ingress-nginx", "traefik:false"},
		{server, "ingress-controller: [traefik, ingress-nginx]\ndisable: rke2-ingress-nginx", "traefik:false & <nil> [] "},
		{server, "ingress-controller: ingress-nginx\ndisable: traefik", "traefik:true"},
		{server, "disable: rke2-ingress-nginx", "traefik:true"},
		{server, "disable: rke2-kube-proxy", "disable-kube-proxy is what disables it"},
		{agent, "kube-apiserver-extra-mount: /a:/b\nprime: true", "kube-apiserver-extra-mount has nothing to act on & prime has nothing to act on"},
		{agent, "node-label: [edge, a=b]", "node-label:[edge= a=b]"},
		{server, "kube-scheduler-arg: [address=0.0.0.0, bind-address=0.0.0.0]", "a port without TLS & kube-scheduler-arg:[bind-address=0.0.0.0]"},
		{server, "kube-controller-manager-arg: cluster-signing-cert-file=/etc/kubernetes/pki/ca.crt", "it makes its own & kube-controller-manager-arg:[]"},
		{server, "kube-apiserver-arg: encryption-provider-config=/var/lib/rancher/k3s/server/cred/encryption-config.json", "it makes its own"},
		{server, "disable: rke2-canal", "backend=none"},
		{server, "cni: cilium\ndisable: rke2-cilium", "backend=none"},
		{server, "cni: flannel\ndisable: rke2-canal", "backend= "},
		{server, "disable: rke2-snapshot-controller", "has no rke2-snapshot-controller to disable"},
		{agent, "cloud-provider-name: external\nselinux: true", "selinux:[true]"},
		{server, "etcd-s3: true\netcd-s3-config-secret: a\netcd-s3-bucket: b", "etcd-s3-config-secret is not read"},
	})
}

func TestRefusedKinds(t *testing.T) {
	const server = cluster.Server
	outcomes(t, false, []outcomeRow{
		{server, "cni: cilium\ndisable: rke2-canal", "rove does not hold cilium: give none"},
		{server, "cni: [multus, canal]", "rove does not hold multus"},
		{server, "cni: none\nflannel-backend: vxlan", "flannel-backend says otherwise"},
		{server, "disable: rke2-canal\nflannel-backend: vxlan", "flannel-backend says otherwise"},
		{server, "profile: cis\nprotect-kernel-defaults: false", "needs protect-kernel-defaults"},
		{server, "ingress-controller: none\ntraefik-chart: true", "it has no effect while traefik"},
		{server, "kube-apiserver-arg: encryption-provider-config=/etc/kubernetes/pki/kms.yaml", "use the setting secrets-encryption-provider"},
		{server, "kube-apiserver-arg: tls-cert-file=/var/lib/rancher/k3s/server/mine.crt", "use the setting tls-san"},
		{server, "kube-controller-manager-arg: cluster-signing-key-file=/etc/mine.key", "depends on it"},
		{server, "node-label: 'a: b'", "write a label as key=value"},
		{server, clusterDocument + "apiServer: {extraArgs: [{name: a, value: b, mergeMethod: append}]}", "give the whole value"},
		{server, "profile: etcd", "the only profile is cis"},
		{server, "kube-apiserver-extra-mount: /a:/b", "name /a in kube-apiserver-arg"},
		{server, "etcd-extra-env: ETCD_FORCE_NEW_CLUSTER=true", "use the setting cluster-reset"},
		{server, "kube-apiserver-arg: enable-aggregator-routing=false", "depends on it"},
		{server, "kube-apiserver-arg: encryption-provider-config=/etc/kms.yaml", "use the setting secrets-encryption-provider"},
		{server, "node-name: a\nkubelet-arg: hostname-override=b", "different values for node-name"},
		{server, "kube-controller-manager-arg: node-cidr-mask-size=31", "from 16 to 28"},
		{server, "etcd-s3-proxy: proxy.example", "write a URL"},
	})
}

// A node that stated the default would be refused by a cluster with other ranges.
func TestKubeadmDefaultsAreForANewClusterOnly(t *testing.T) {
	resolved, err := Resolve(Sources{Role: cluster.Server, File: file(t, clusterDocument)})
	if got := resolved.NewCluster(); err != nil || got.ServiceRanges[0] != kubeadmServices || got.DNS[0] != netip.MustParseAddr("10.96.0.10") {
		t.Errorf("a new cluster gets %+v, %v", got, err)
	}
	if err := defaults.Allows(resolved.Cluster); err != nil {
		t.Errorf("a cluster that exists: %v", err)
	}
}

func TestKubeletFileIsLaidUnderTheDocument(t *testing.T) {
	const head = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
	path := file(t, head+"maxPods: 500\ncgroupDriver: cgroupfs\nclusterDomain: a.example\nevictionHard: {nodefs.available: 1%}")
	settings := "kubelet-arg: [config=" + path + "]\n---\n" + head + "maxPods: 600\nevictionHard: {memory.available: 1Mi}"
	got, err := Resolve(Sources{Role: cluster.Agent, File: file(t, settings)})
	const want = `{"cgroupDriver":"cgroupfs","evictionHard":{"memory.available":"1Mi","nodefs.available":"1%"},"maxPods":600}`
	if err != nil || got.KubeletOverlay.String() != want || got.CgroupDriver() != "cgroupfs" || got.Cluster.Domain != "a.example" || got.KubeletFile() != path {
		t.Errorf("got %s in %s, %v", got.KubeletOverlay, got.Cluster.Domain, err)
	}
	outcomes(t, true, []outcomeRow{
		{cluster.Agent, "kubelet-arg: config=" + file(t, head+"registerWithTaints: [{key: a, effect: NoExecute}]"), "node-taint:[a:NoExecute]"},
		{
			cluster.Agent, "kubelet-arg: config=" + file(t, head+"containerRuntimeEndpoint: unix:///run/k3s/containerd/containerd.sock"),
			"it makes its own & container-runtime-endpoint:[]",
		},
	})
	outcomes(t, false, []outcomeRow{
		{cluster.Agent, "kubelet-arg: config=" + file(t, head+"maxPod: 1"), ":3: KubeletConfiguration has no field"},
		{cluster.Agent, "kubelet-arg: config=" + file(t, "token: a"), "has to hold only a KubeletConfiguration"},
	})
}

func TestRegistriesBesideTheSettingsAreNoted(t *testing.T) {
	src := Sources{Role: cluster.Agent, File: file(t, "")}
	beside := write(t, filepath.Join(filepath.Dir(src.File), "registries.yaml"), "")
	if got, err := Resolve(src); err != nil || !strings.Contains(fmt.Sprint(got.Warnings), "give --private-registry "+beside) {
		t.Errorf("got %q, %v", got.Warnings, err)
	}
	src.Flags = []Flag{{"private-registry", beside}}
	if got, err := Resolve(src); err != nil || len(got.Warnings) > 0 {
		t.Errorf("once it is named: got %q, %v", got.Warnings, err)
	}
}

func TestS3SecretNamesNoFile(t *testing.T) {
	c := Config{S3: S3{Enabled: true, ConfigSecret: "s3"}}
	for key, want := range map[string]string{
		"etcd-s3-secret-key-file": "cannot hold", "data-dir": "cannot hold", "etcd-s3-buket": "the nearest is etcd-s3-bucket", "etcd-s3-folder": "no key etcd-s3-bucket",
	} {
		if _, err := c.WithS3Secret(map[string][]byte{key: []byte("/a")}, nil); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", key, err, want)
		}
	}
}

func TestFlagsThatAStructuredFileReplacesAreRefused(t *testing.T) {
	for args, want := range map[string]string{
		"authorization-config=/a, authorization-webhook-config-file=/b": "authorization-config replaces",
		"authorization-config=/a, authorization-mode=Webhook":           "authorization-config replaces",
		"authentication-config=/a, oidc-client-id=b":                    "authentication-config replaces",
		"authentication-config=/a, authorization-config=/b":             "<nil>",
	} {
		_, err := Resolve(Sources{Role: cluster.Server, File: file(t, "kube-apiserver-arg: ["+args+"]")})
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", args, err, want)
		}
	}
}
