package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"rove/internal/cluster"
)

// rule is a fault, if it is broken.
type rule struct {
	broken bool
	text   string
}

func broken(rules []rule) (faults []error) {
	for _, r := range rules {
		if r.broken {
			faults = append(faults, errors.New(r.text))
		}
	}
	return faults
}

// contradictions finds the faults that lie between settings.
func (c Config) contradictions() []error {
	_, isBound := c.Bound()
	givesAPIServer := func(prefix string) bool {
		return slices.ContainsFunc(c.APIServerArgs, func(a Arg) bool { return strings.HasPrefix(a.Name, prefix) })
	}
	faults := broken([]rule{
		{
			c.AuthorizationFile() != "" && (givesAPIServer("authorization-mode") || givesAPIServer("authorization-webhook-")),
			"kube-apiserver-arg: authorization-config replaces authorization-mode and authorization-webhook-*: put those in its file",
		},
		{
			last(c.APIServerArgs, "authentication-config") != "" && givesAPIServer("oidc-"),
			"kube-apiserver-arg: authentication-config replaces oidc-*: put those in its file, under jwt",
		},
		{c.BootstrapExpect > 0 && len(c.Servers) == 0, "bootstrap-expect needs server, to find the other servers: give each of their addresses, or a name for all"},
		{c.BootstrapExpect > 0 && c.ClusterInit, "bootstrap-expect and cluster-init each say who creates the cluster: keep bootstrap-expect"},
		{
			len(c.CAKeyHashes) > 0 && (len(c.Servers) == 0 || c.BootstrapExpect > 0 || c.ClusterInit || c.DatastoreEndpoint.IsSet()),
			"ca-cert-hash is for joining through a server: give server, and none of cluster-init, bootstrap-expect and datastore-endpoint",
		},
		{
			c.DisableAgent && len(c.Labels)+len(c.Taints)+len(c.KubeletArgs)+len(c.KubeProxyArgs)+len(c.ResolvConf)+len(c.KubeletOverlay)+len(c.ProxyOverlay)+len(c.Runtime.Socket) > 0,
			"disable-agent leaves no Node for node-label, node-taint, resolv-conf or the settings of the kubelet, kube-proxy and the runtime to act on: drop one or the other",
		},
		{c.DisableScheduler && len(c.SchedulerArgs) > 0, "disable-scheduler leaves nothing for kube-scheduler-arg to act on: drop one"},
		{c.DisableControllers && len(c.ControllerArgs) > 0, "disable-controller-manager leaves nothing for kube-controller-manager-arg to act on: drop one"},
		{len(c.ProxyOverlay) > 0 && len(c.KubeProxyArgs) > 0, "kube-proxy reads no flags beside a configuration: put kube-proxy-arg's values in the KubeProxyConfiguration"},
		{c.disablesFlannel && c.Cluster.Backend != cluster.NoBackend, "disable does not switch the pod network off: give flannel-backend none as well"},
		{
			c.BindAddress.IsGlobalUnicast() && slices.ContainsFunc(c.NodeIPs, func(r Range) bool { return r.Addr().Is4() == c.BindAddress.Is4() && !r.Contains(c.BindAddress) }),
			"bind-address is not an address that node-ip selects, so no peer would find this node: keep one",
		},
		{isBound && len(c.Cluster.Frontend.FloatingIPs) > 0, "with bind-address the API does not listen on floating-ip: drop one"},
		{c.Hardening.CIS && !c.ProtectKernel, "profile cis needs protect-kernel-defaults: do not set that to false"},
		{c.InCloud() && last(c.KubeletArgs, "cloud-provider") != "external", "kubelet-arg: the only cloud-provider that Kubernetes still has is external"},
	})
	for _, label := range c.Labels {
		if label.Reserved() && !c.IsServer() {
			faults = append(faults, fmt.Errorf("node-label: Kubernetes does not let an agent give itself %s: set it with kubectl label node", label.Key))
		}
	}
	if _, err := c.VPN(); err != nil && !unread(err) {
		faults = append(faults, err)
	}
	if _, err := c.S3.ProxyURL(); err != nil && !unread(err) {
		faults = append(faults, err)
	}
	return slices.Concat(faults, c.cniContradictions(), c.Runtime.contradictions(), c.storageContradictions())
}
