package config

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write the reference page")

const referencePage = "../../docs/reference.md"

func reference() string {
	var page strings.Builder
	page.WriteString("# Every setting\n\nWritten from the table of settings by `make reference`. [Settings](settings.md) has the rules.\n" +
		"*Cluster* marks a server's setting that all nodes share.\n")
	sorted := slices.SortedFunc(slices.Values(Table), func(a, b Setting) int { return cmp.Compare(a.Name, b.Name) })
	for class, title := range []string{
		Honoured: "Supported\n\n| setting | applies to | meaning |",
		NoEffect: "Accepted, no effect\n\nrove accepts these, and does nothing with them. The same goes for `cluster-init` together with a datastore.\n\n| setting | applies to | because |",
		Refused:  "Refused\n\nA boolean among these is accepted if it is `false`. The backends `wireguard` and `ipsec`, which k3s has dropped, are refused too.\n\n| setting | applies to | instead |",
	} {
		fmt.Fprintf(&page, "\n## %s\n|---|---|---|\n", title)
		for _, s := range sorted {
			if s.Class == Class(class) {
				page.WriteString(referenceRow(s))
			}
		}
	}
	return page.String()
}

func referenceRow(s Setting) string {
	names, scope, help := "`"+strings.TrimSpace(s.Name+" "+s.Placeholder)+"`", "both", s.Help
	if s.Shape == Hidden {
		names += ", `" + s.Name + fileSuffix + "`"
	}
	for _, other := range []string{strings.TrimSuffix("-"+s.Short, "-"), s.Alias, s.K3s} {
		if other != "" {
			names += ", `" + other + "`"
		}
	}
	if s.ClusterWide {
		scope = "cluster"
	} else if s.ServerOnly {
		scope = "servers"
	}
	if s.Default != "" {
		help += " (default: `" + s.Default + "`)"
	}
	escape := strings.NewReplacer("|", `\|`).Replace
	return fmt.Sprintf("| %s | %s | %s |\n", escape(names), scope, escape(help))
}

func TestReferenceIsCurrent(t *testing.T) {
	if *update {
		if err := os.WriteFile(referencePage, []byte(reference()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if page, err := os.ReadFile(referencePage); string(page) != reference() {
		t.Errorf("%s is out of date (%v): run make reference", referencePage, err)
	}
}

// k3sNames are the flags of k3s's server and agent.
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
etcd-s3-session-token etcd-s3-bucket etcd-s3-region etcd-s3-folder etcd-s3-retention etcd-s3-insecure etcd-s3-timeout`

func TestEveryNameOfK3sIsKnown(t *testing.T) {
	for name := range strings.FieldsSeq(k3sNames) {
		if _, err := Lookup(name); err != nil {
			t.Error(err)
		}
	}
}
