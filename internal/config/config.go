// Package config turns flags, variables and files into one immutable Config.
//
// Every setting is declared once, in table.go. A setting takes effect or is refused; none is ignored.
package config

import (
	"cmp"
	"net/netip"
	"os/user"
	"strconv"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/base/fault"
	"rove/internal/cluster"
	"rove/internal/config/dsn"
)

// Config is a node's settings. Resolve makes it, and nothing changes it afterwards.
type Config struct {
	Role                 cluster.Role
	DataDir              datadir.Dir
	Debug                bool
	ExposeMetrics, Pprof bool
	DisableUpgrade       bool

	Verbosity    int
	VerboseFiles string
	LogFile      string
	LogToConsole bool

	Servers     []Seed
	CAKeyHashes []string
	Token       Secret

	NodeName                     string
	WithNodeID                   bool
	Labels                       []cluster.Label
	Taints                       []cluster.Taint
	NodeIPs                      []Range
	NodeIface                    string
	ExternalIPs                  []netip.Addr
	ResolvConf                   string
	InternalNames, ExternalNames []string
	BindAddress                  netip.Addr
	BalancerPort, WireGuardPort  uint16
	VPNAuth                      Secret
	Firewall                     FirewallMode
	OnMove                       string

	KubeletArgs                  []Arg
	KubeProxyArgs                []Arg
	KubeletDropIns               string
	KubeletOverlay, ProxyOverlay Overlay
	ProtectKernel                bool
	Runtime                      Runtime
	SELinux                      bool
	Hardening                    Hardening
	ExtraEnv                     []Variable

	// The rest is for servers.

	Cluster cluster.Settings
	// DefaultServices is no setting, but the service-cidr that a kubeadm file leaves unsaid.
	DefaultServices                      []netip.Prefix
	AgentToken                           Secret
	ClusterInit                          bool
	BootstrapExpect                      int
	ClusterReset                         bool
	DisableAgent                         bool
	DisableScheduler, DisableControllers bool
	RemoveAgentsAfter                    time.Duration

	TLSNames                        []string
	APIPort                         uint16
	AdvertiseAddress                netip.Addr
	Kubeconfig                      string
	KubeconfigMode                  Mode
	KubeconfigGroup, KubeconfigName string
	AdvertisePort                   uint16
	Egress, SecretsCipher           string
	EtcdMetrics                     bool

	LocalStoragePath string
	SystemRegistry   string
	disablesFlannel  bool
	cni              cniChoice
	ingress          ingressChoice

	DatastoreEndpoint Secret
	DatastoreTLS      dsn.TLS
	RestorePath       string
	Snapshots         Snapshots
	// SkipVolumes is no setting, but a flag of rove snapshot restore.
	SkipVolumes bool
	S3          S3

	EtcdArgs       []Arg
	APIServerArgs  []Arg
	ControllerArgs []Arg
	SchedulerArgs  []Arg

	// asServer is nil except on an agent.
	asServer func() (Resolved, error)
	// notes become warnings.
	notes []string
}

// IsServer reports whether the node runs a control plane.
func (c Config) IsServer() bool { return c.Role == cluster.Server }

// RunsPods reports whether the node runs a kubelet.
func (c Config) RunsPods() bool { return !c.DisableAgent }

// ProxyMode is the kube-proxy mode that was asked for, or empty.
func (c Config) ProxyMode() string {
	return cmp.Or(last(c.KubeProxyArgs, "proxy-mode"), c.ProxyOverlay.text("mode"))
}

// CgroupDriver is the cgroup driver that was asked for, or empty.
func (c Config) CgroupDriver() string {
	return cmp.Or(last(c.KubeletArgs, "cgroup-driver"), c.KubeletOverlay.text("cgroupDriver"))
}

// ProviderID is a cloud's name for this machine, or empty.
func (c Config) ProviderID() string {
	return cmp.Or(last(c.KubeletArgs, "provider-id"), c.KubeletOverlay.text("providerID"))
}

// InCloud reports whether an outside cloud controller owns the Node's addresses.
func (c Config) InCloud() bool { return last(c.KubeletArgs, "cloud-provider") != "" }

// SeedTargets returns every host:port that the server setting stands for.
func (c Config) SeedTargets() (targets []string) {
	for _, seed := range c.Servers {
		targets = append(targets, seed.Targets()...)
	}
	return targets
}

// KubeconfigGID returns the number of write-kubeconfig-group, or -1 if that is not set.
func (c Config) KubeconfigGID() (int, error) {
	if gid, err := strconv.Atoi(cmp.Or(c.KubeconfigGroup, "-1")); err == nil {
		return gid, nil
	}
	group, err := user.LookupGroup(c.KubeconfigGroup)
	if err != nil {
		return -1, fault.Usagef("write-kubeconfig-group: %w", err).Remedy("name a group in /etc/group, or give its number")
	}
	return strconv.Atoi(group.Gid)
}
