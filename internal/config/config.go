// Package config turns flags, variables and files into one immutable Config.
//
// Every setting is declared once, in table.go. A setting takes effect or is refused; none is ignored.
package config

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"rove/internal/cluster"
	"rove/internal/datadir"
	"rove/internal/endpoint"
	"rove/internal/nodespec"
)

// Config is a node's settings. Resolve makes it, and nothing changes it afterwards.
type Config struct {
	Role                 cluster.Role
	DataDir              datadir.Dir
	Debug                bool
	ExposeMetrics, Pprof bool

	Servers []Seed
	Token   Secret

	NodeName    string
	WithNodeID  bool
	Labels      []nodespec.Label
	Taints      []nodespec.Taint
	NodeIPs     []Range
	NodeIface   string
	ExternalIPs []netip.Addr
	ResolvConf  string
	VPNAuth     Secret

	KubeletArgs   []Arg
	KubeProxyArgs []Arg

	// The rest is for servers.

	Cluster         cluster.Settings
	AgentToken      Secret
	ClusterInit     bool
	BootstrapExpect int
	ClusterReset    bool
	DisableAgent    bool

	TLSNames         []string
	APIPort          uint16
	AdvertiseAddress netip.Addr
	Kubeconfig       string
	KubeconfigMode   Mode

	LocalStoragePath string
	SystemRegistry   string
	disablesFlannel  bool

	DatastoreEndpoint Secret
	DatastoreTLS      endpoint.TLS
	RestorePath       string
	Snapshots         Snapshots
	S3                S3

	EtcdArgs       []Arg
	APIServerArgs  []Arg
	ControllerArgs []Arg
	SchedulerArgs  []Arg
}

// IsServer reports whether the node runs a control plane.
func (c Config) IsServer() bool { return c.Role == cluster.Server }

// RunsPods reports whether the node runs a kubelet.
func (c Config) RunsPods() bool { return !c.DisableAgent }

// ProxyMode is the kube-proxy mode that was asked for, or empty.
func (c Config) ProxyMode() string {
	for _, arg := range slices.Backward(c.KubeProxyArgs) {
		if arg.Name == "proxy-mode" {
			return arg.Value
		}
	}
	return ""
}

// SeedTargets returns every host:port that the server setting stands for.
func (c Config) SeedTargets() (targets []string) {
	for _, seed := range c.Servers {
		targets = append(targets, seed.Targets()...)
	}
	return targets
}

// contradictions finds the faults that lie between settings.
func (c Config) contradictions() (faults []error) {
	if c.BootstrapExpect > 0 && len(c.Servers) == 0 {
		faults = append(faults, errors.New("bootstrap-expect needs server, to find the other servers: give each of their addresses, or a name for all"))
	}
	if c.BootstrapExpect > 0 && c.ClusterInit {
		faults = append(faults, errors.New("bootstrap-expect and cluster-init each say who founds the cluster: keep bootstrap-expect"))
	}
	for _, label := range c.Labels {
		if label.Reserved() && !c.IsServer() {
			faults = append(faults, fmt.Errorf("node-label: Kubernetes does not let an agent give itself %s: set it with kubectl label node", label.Key))
		}
	}
	if c.DisableAgent && len(c.Labels)+len(c.Taints)+len(c.KubeletArgs)+len(c.KubeProxyArgs)+len(c.ResolvConf) > 0 {
		faults = append(faults, errors.New("disable-agent leaves no Node for node-label, node-taint, resolv-conf, kubelet-arg or kube-proxy-arg to act on: drop one or the other"))
	}
	if c.disablesFlannel && c.Cluster.Backend != cluster.NoBackend {
		faults = append(faults, errors.New("disable does not switch the pod network off: give flannel-backend none as well"))
	}
	if _, err := c.VPN(); err != nil && !unread(err) {
		faults = append(faults, err)
	}
	return append(faults, c.storageContradictions()...)
}
