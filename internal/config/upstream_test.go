package config

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"rove/internal/cluster"
)

// k3sNames are the flags of k3s's server and agent, as of August 2026.
const k3sNames = `server token token-file data-dir debug v vmodule log alsologtostderr enable-pprof bind-address node-name with-node-id
node-label node-taint node-ip node-external-ip node-internal-dns node-external-dns resolv-conf lb-server-port flannel-iface flannel-conf
flannel-cni-conf vpn-auth vpn-auth-file container-runtime-endpoint image-service-endpoint docker default-runtime snapshotter pause-image
nonroot-devices private-registry disable-default-registry-endpoint airgap-extra-registry image-credential-provider-bin-dir
image-credential-provider-config selinux protect-kernel-defaults rootless prefer-bundled-bin kubelet-arg kube-proxy-arg disable-apiserver-lb
tls-san tls-san-security https-listen-port advertise-address advertise-port supervisor-port apiserver-port apiserver-bind-address cluster-init
agent-token agent-token-file cluster-reset cluster-reset-restore-path cluster-cidr service-cidr cluster-dns cluster-domain service-node-port-range
flannel-backend flannel-ipv6-masq flannel-external-ip egress-selector-mode servicelb-namespace write-kubeconfig write-kubeconfig-mode
write-kubeconfig-group write-kubeconfig-name datastore-endpoint datastore-cafile datastore-certfile datastore-keyfile kine-tls etcd-expose-metrics
disable disable-network-policy disable-kube-proxy disable-cloud-controller disable-helm-controller disable-scheduler disable-apiserver
disable-controller-manager disable-etcd disable-agent kube-apiserver-arg etcd-arg kube-scheduler-arg kube-controller-manager-arg
kube-cloud-controller-manager-arg secrets-encryption secrets-encryption-provider default-local-storage-path system-default-registry
embedded-registry supervisor-metrics helm-job-image etcd-disable-snapshots etcd-snapshot-name etcd-snapshot-schedule-cron etcd-snapshot-retention
etcd-snapshot-dir etcd-snapshot-compress etcd-s3 etcd-s3-endpoint etcd-s3-endpoint-ca etcd-s3-skip-ssl-verify etcd-s3-access-key etcd-s3-secret-key
etcd-s3-session-token etcd-s3-bucket etcd-s3-region etcd-s3-folder etcd-s3-retention etcd-s3-insecure etcd-s3-timeout
etcd-s3-bucket-lookup-type etcd-s3-config-secret etcd-s3-proxy etcd-snapshot-reconcile-interval helm-controller-arg
kube-controller-arg kube-cloud-controller-arg`

// rke2Names are those that RKE2 adds.
const rke2Names = `cni ingress-controller enable-servicelb prime kubelet-path profile audit-policy-file pod-security-admission-config-file
cloud-provider-name cloud-provider-config node-name-from-cloud-provider-metadata
control-plane-resource-requests control-plane-resource-limits control-plane-probe-configuration
kube-apiserver-image kube-controller-manager-image cloud-controller-manager-image kube-proxy-image kube-scheduler-image runtime-image etcd-image
kube-apiserver-extra-mount kube-scheduler-extra-mount kube-controller-manager-extra-mount kube-proxy-extra-mount etcd-extra-mount
cloud-controller-manager-extra-mount kube-apiserver-extra-env kube-scheduler-extra-env kube-controller-manager-extra-env kube-proxy-extra-env
etcd-extra-env cloud-controller-manager-extra-env`

func TestEveryNameOfK3sAndRKE2HasAClass(t *testing.T) {
	for text := range strings.FieldsSeq(k3sNames + " " + rke2Names) {
		name, err := Lookup(text)
		if err != nil {
			t.Error(err)
			continue
		}
		if name.Setting.Help == "" {
			t.Errorf("nothing says what becomes of %s", text)
		}
		if name.Setting.For(cluster.Agent) {
			continue
		}
		resolved, err := Resolve(Sources{Role: cluster.Agent, File: file(t, text+": x")})
		if err != nil || !strings.Contains(fmt.Sprint(resolved.Warnings), "it is for servers") {
			t.Errorf("%s in an agent's file: got %v and %q", text, err, resolved.Warnings)
		}
	}
}

func TestEveryChartOfRKE2CanBeDisabled(t *testing.T) {
	const charts = `rke2-coredns rke2-metrics-server rke2-snapshot-controller rke2-snapshot-controller-crd rke2-snapshot-validation-webhook
rke2-security-responder rke2-calico rke2-canal rke2-cilium rke2-flannel rke2-multus rke2-traefik rke2-ingress-nginx
rke2-calico-crd rke2-traefik-crd rke2-runtimeclasses rke2-ovirt-csi-driver rancher-vsphere-cpi rancher-vsphere-csi harvester-cloud-provider
harvester-csi-driver`
	for chart := range strings.FieldsSeq(charts) {
		if _, err := Resolve(Sources{Role: cluster.Server, File: file(t, "disable: "+chart)}); err != nil {
			t.Error(err)
		}
	}
}

func under(parent, children string) (paths []string) {
	for child := range strings.FieldsSeq(children) {
		paths = append(paths, parent+"."+child)
	}
	return paths
}

// kubeadmFields are the fields of kubeadm's API types, v1beta2 to v1, down to where rove takes one as a whole.
func kubeadmFields() []string {
	const (
		node = `metadata dryRun skipPhases patches timeouts nodeRegistration.name nodeRegistration.criSocket nodeRegistration.taints.key
nodeRegistration.kubeletExtraArgs.a nodeRegistration.ignorePreflightErrors nodeRegistration.imagePullPolicy nodeRegistration.imagePullSerial`
		endpoint  = "certificateKey localAPIEndpoint.advertiseAddress localAPIEndpoint.bindPort"
		component = "extraArgs.a extraEnvs.name extraEnvs.valueFrom"
		volumes   = " extraVolumes.name extraVolumes.hostPath extraVolumes.mountPath extraVolumes.readOnly extraVolumes.pathType"
	)
	return slices.Concat(
		under(initKind, node), under(initKind, endpoint), under(initKind+".bootstrapTokens", "token description ttl expires usages groups"),
		under(joinKind, node+" caCertPath"), under(joinKind+".controlPlane", endpoint),
		under(joinKind+".discovery", "file tlsBootstrapToken timeout"),
		under(joinKind+".discovery.bootstrapToken", "token apiServerEndpoint caCertHashes unsafeSkipCAVerification"),
		under(clusterKind, `metadata kubernetesVersion controlPlaneEndpoint certificatesDir imageRepository useHyperKubeImage featureGates clusterName
encryptionAlgorithm certificateValidityPeriod caCertificateValidityPeriod networking.serviceSubnet networking.podSubnet networking.dnsDomain
dns.type dns.imageRepository dns.imageTag dns.disabled proxy.disabled apiServer.certSANs apiServer.timeoutForControlPlane`),
		under(clusterKind+".apiServer", component+volumes), under(clusterKind+".controllerManager", component+volumes), under(clusterKind+".scheduler", component+volumes),
		under(clusterKind+".etcd.local", component+" imageRepository imageTag dataDir serverCertSANs peerCertSANs"),
		under(clusterKind+".etcd.external", "endpoints httpEndpoints caFile certFile keyFile"),
		under("ResetConfiguration", "force"), under("UpgradeConfiguration", "apply"),
	)
}

func TestEveryFieldOfKubeadmHasAClass(t *testing.T) {
	for _, path := range kubeadmFields() {
		kind, rest, _ := strings.Cut(path, ".")
		value := "x"
		for _, name := range slices.Backward(strings.Split(rest, ".")) {
			value = "{" + name + ": " + value + "}"
		}
		entries, err := parseEntries("{apiVersion: kubeadm.k8s.io/v1beta4, kind: " + kind + ", " + value[1:])
		unknown := slices.ContainsFunc(entries, func(e entry) bool { return strings.Contains(fmt.Sprint(e.err), "has no field") })
		answered := slices.ContainsFunc(entries, func(e entry) bool { return e.key != "" || e.note != "" || e.err != nil })
		if err != nil || unknown || !answered {
			t.Errorf("%s gives no setting, note or refusal: %+v, %v", path, entries, err)
		}
	}
}
