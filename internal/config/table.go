package config

import (
	"net/netip"
	"slices"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/cluster"
)

// Setting is one row of the table.
type Setting struct {
	Name  string
	Short string
	// Alias is another distribution's name for it.
	Alias string
	// K3s is the variable that k3s reads it from.
	K3s     string
	Help    string
	Default string
	// Group is the heading that help pages list it under.
	Group string

	Class      Class
	ServerOnly bool
	// ClusterWide settings are fixed by the first server. Their default applies only then; a joiner inherits.
	ClusterWide bool

	field
}

// Class is what rove does with a setting.
type Class int

// The classes. For the last two, Help says why, or what to do instead.
const (
	Honoured Class = iota
	NoEffect
	Refused
)

// For reports whether the role has this setting.
func (s Setting) For(role cluster.Role) bool { return !s.ServerOnly || role == cluster.Server }

// Variable is the setting's name in the environment.
func (s Setting) Variable() string { return variable(s.Name) }

// DefaultFile is where settings are read from unless --config says otherwise.
const DefaultFile = "/etc/rove/config.yaml"

var defaults = cluster.Settings{}.WithDefaults()

// Table declares every setting.
var Table = slices.Concat(
	group("Creating and joining a cluster", joinSettings),
	group("This node", nodeSettings),
	group("Network", networkSettings),
	group("Being found", frontendSettings),
	group("API and kubeconfig", apiSettings),
	group("Add-ons", forServers(slices.Concat(builtinSettings, rke2Addons, optInSettings))),
	group("Datastore", forServers(datastoreSettings)),
	group("Snapshots", forServers(snapshotSettings)),
	group("Container runtime and images", runtimeSettings),
	group("Hardening", hardeningSettings),
	group("Kubernetes components", slices.Concat(componentSettings, rke2ComponentSettings)),
	group("Logs and metrics", logSettings),
	foreignSettings,
	rke2Foreign,
)

func group(heading string, settings []Setting) []Setting {
	for i := range settings {
		settings[i].Group = heading
	}
	return settings
}

var joinSettings = []Setting{
	{
		Name: "server", Short: "s", K3s: "K3S_URL",
		Help:  "a server of the cluster to join, or a DNS name or load balancer in front of several",
		field: list("URL", ParseSeed, func(c *Config) *[]Seed { return &c.Servers }),
	},
	{
		Name: "token", Short: "t", K3s: "K3S_TOKEN",
		Help:  "the secret that admits this node; the first server generates one if none is given",
		field: secret(func(c *Config) *Secret { return &c.Token }),
	},
	{
		Name:  "ca-cert-hash",
		Help:  "join only a cluster whose CA has this public key hash, in kubeadm's form: sha256:HEX",
		field: list("HASH", parseKeyHash, func(c *Config) *[]string { return &c.CAKeyHashes }),
	},
	{
		Name: "agent-token", K3s: "K3S_AGENT_TOKEN", ServerOnly: true, ClusterWide: true,
		Help:  "a secret that admits agents only; the first server generates one if none is given",
		field: secret(func(c *Config) *Secret { return &c.AgentToken }),
	},
	{
		Name: "cluster-init", K3s: "K3S_CLUSTER_INIT", ServerOnly: true,
		Help:  "create a cluster if none answers at --server or on the LAN",
		field: toggle(func(c *Config) *bool { return &c.ClusterInit }),
	},
	{
		Name: "bootstrap-expect", ServerOnly: true,
		Help:  "if no cluster answers at --server, elect the first server once this many new servers have met",
		field: one("N", parseCount, func(c *Config) *int { return &c.BootstrapExpect }),
	},
	{
		Name: "cluster-reset", ServerOnly: true,
		Help:  "make this server the only one, with the data that it has, and exit",
		field: toggle(func(c *Config) *bool { return &c.ClusterReset }),
	},
	{
		Name: "remove-agents-after", ServerOnly: true,
		Help:  "remove an agent that has been out of reach for this long, as in an autoscaling group",
		field: one("DURATION", parseDuration, func(c *Config) *time.Duration { return &c.RemoveAgentsAfter }),
	},
}

var nodeSettings = []Setting{
	{
		Name: "data-dir", Short: "d", Default: "/var/lib/rove",
		Help:  "where this node keeps its state",
		field: one("PATH", parsePath[datadir.Dir], func(c *Config) *datadir.Dir { return &c.DataDir }),
	},
	{
		Name: "node-name", K3s: "K3S_NODE_NAME",
		Help:  "the name to join under, which is then kept (default: the host's name)",
		field: one("NAME", parseNodeName, func(c *Config) *string { return &c.NodeName }),
	},
	{
		Name:  "with-node-id",
		Help:  "add a part of the node's ID to its name",
		field: toggle(func(c *Config) *bool { return &c.WithNodeID }),
	},
	{
		Name:  "node-label",
		Help:  "a label for this Node",
		field: list("KEY=VALUE", parseLabel, func(c *Config) *[]cluster.Label { return &c.Labels }),
	},
	{
		Name:  "node-taint",
		Help:  "a taint for this Node",
		field: list("KEY=VALUE:EFFECT", cluster.ParseTaint, func(c *Config) *[]cluster.Taint { return &c.Taints }),
	},
	{
		Name: "resolv-conf", K3s: "K3S_RESOLV_CONF",
		Help:  "the file that names upstream DNS servers (default: /etc/resolv.conf)",
		field: one("PATH", parsePath[string], func(c *Config) *string { return &c.ResolvConf }),
	},
	{
		Name:  "disable-upgrade",
		Help:  "refuse rove upgrade on this node, so that its binary is only ever replaced on the machine",
		field: toggle(func(c *Config) *bool { return &c.DisableUpgrade }),
	},
	{
		Name: "disable-agent", ServerOnly: true,
		Help:  "run the control plane alone, which needs no root",
		field: toggle(func(c *Config) *bool { return &c.DisableAgent }),
	},
}

var apiSettings = []Setting{
	{
		Name: "tls-san", ServerOnly: true,
		Help:  "one more name or address for the API's certificate, on every server",
		field: list("NAME", parseHost, func(c *Config) *[]string { return &c.TLSNames }),
	},
	{
		Name: "https-listen-port", Default: "6443", ServerOnly: true,
		Help:  "the TCP port for the API, joins and links",
		field: one("PORT", parsePort, func(c *Config) *uint16 { return &c.APIPort }),
	},
	{
		Name: "advertise-address", ServerOnly: true,
		Help:  "the address that other nodes should try first",
		field: one("ADDRESS", parseAddress, func(c *Config) *netip.Addr { return &c.AdvertiseAddress }),
	},
	{
		Name: "advertise-port", ServerOnly: true,
		Help:  "the port that other nodes should try first, as behind a port forward",
		field: one("PORT", parsePort, func(c *Config) *uint16 { return &c.AdvertisePort }),
	},
	{
		Name: "egress-selector-mode", Default: "agent", ServerOnly: true,
		Help:  "how the API server reaches kubelets and pods: through links (agent, pod or cluster), or directly (disabled)",
		field: one("EGRESS", oneOf("agent", "pod", "cluster", directEgress), func(c *Config) *string { return &c.Egress }),
	},
	{
		Name: "secrets-encryption-provider", Default: "secretbox", ServerOnly: true,
		Help:  "the cipher that this server encrypts Secrets with: secretbox or aescbc",
		field: one("CIPHER", oneOf("secretbox", "aescbc"), func(c *Config) *string { return &c.SecretsCipher }),
	},
	{
		Name: "write-kubeconfig", Short: "o", K3s: "K3S_KUBECONFIG_OUTPUT", Default: "/etc/rove/kubeconfig.yaml", ServerOnly: true,
		Help:  "where to write the admin kubeconfig",
		field: one("PATH", parsePath[string], func(c *Config) *string { return &c.Kubeconfig }),
	},
	{
		Name: "write-kubeconfig-mode", K3s: "K3S_KUBECONFIG_MODE", Default: "0600", ServerOnly: true,
		Help:  "the admin kubeconfig's mode, in octal",
		field: one("MODE", parseMode, func(c *Config) *Mode { return &c.KubeconfigMode }),
	},
	{
		Name: "write-kubeconfig-group", ServerOnly: true,
		Help:  "the admin kubeconfig's group",
		field: one("NAME", parseText, func(c *Config) *string { return &c.KubeconfigGroup }),
	},
	{
		Name: "write-kubeconfig-name", Default: "default", ServerOnly: true,
		Help:  "the name of the cluster, user and context in the admin kubeconfig",
		field: one("NAME", parseText, func(c *Config) *string { return &c.KubeconfigName }),
	},
}

var componentSettings = []Setting{
	{
		Name:  "kubelet-arg",
		Help:  "an extra flag for the kubelet; config=FILE is laid over rove's own configuration",
		field: args(wirings[kubeletArg], func(c *Config) *[]Arg { return &c.KubeletArgs }),
	},
	{
		Name: "kubelet-config-dir", Default: "/etc/rove/kubelet.conf.d",
		Help:  "the folder of the kubelet's configuration drop-ins, *.conf",
		field: one("PATH", parsePath[string], func(c *Config) *string { return &c.KubeletDropIns }),
	},
	{
		Name:  "kubelet-configuration",
		Help:  "fields of the kubelet's configuration, as a KubeletConfiguration document gives them",
		field: one("JSON", kubeletDocument.parse, func(c *Config) *Overlay { return &c.KubeletOverlay }),
	},
	{
		Name:  "protect-kernel-defaults",
		Help:  "have the kubelet fail, rather than change the kernel's settings",
		field: toggle(func(c *Config) *bool { return &c.ProtectKernel }),
	},
	{
		Name:  "kube-proxy-arg",
		Help:  "an extra flag for kube-proxy",
		field: args(wirings[proxyArg], func(c *Config) *[]Arg { return &c.KubeProxyArgs }),
	},
	{
		Name:  "kube-proxy-configuration",
		Help:  "fields of kube-proxy's configuration, as a KubeProxyConfiguration document gives them",
		field: one("JSON", proxyDocument.parse, func(c *Config) *Overlay { return &c.ProxyOverlay }),
	},
	{
		Name: "etcd-arg", ServerOnly: true,
		Help:  "an extra flag for this server's etcd",
		field: args(wirings[etcdArg], func(c *Config) *[]Arg { return &c.EtcdArgs }),
	},
	{
		Name: "kube-apiserver-arg", ServerOnly: true,
		Help:  "an extra flag for the API server",
		field: args(wirings[apiServerArg], func(c *Config) *[]Arg { return &c.APIServerArgs }),
	},
	{
		Name: "kube-controller-manager-arg", Alias: "kube-controller-arg", ServerOnly: true,
		Help:  "an extra flag for the controller manager",
		field: args(wirings[controllerArg], func(c *Config) *[]Arg { return &c.ControllerArgs }),
	},
	{
		Name: "kube-scheduler-arg", ServerOnly: true,
		Help:  "an extra flag for the scheduler",
		field: args(wirings[schedulerArg], func(c *Config) *[]Arg { return &c.SchedulerArgs }),
	},
	{
		Name: "disable-scheduler", ServerOnly: true,
		Help:  "run no scheduler on this server",
		field: toggle(func(c *Config) *bool { return &c.DisableScheduler }),
	},
	{
		Name: "disable-controller-manager", ServerOnly: true,
		Help:  "run no controller manager on this server",
		field: toggle(func(c *Config) *bool { return &c.DisableControllers }),
	},
}

var logSettings = []Setting{
	{
		Name:  "debug",
		Help:  "show rove's own log on the console, in detail",
		field: toggle(func(c *Config) *bool { return &c.Debug }),
	},
	{
		Name: "v", Short: "v",
		Help:  "the log level of the Kubernetes components",
		field: one("N", parseLimit, func(c *Config) *int { return &c.Verbosity }),
	},
	{
		Name:  "vmodule",
		Help:  "log levels for some of their source files, as PATTERN=N,PATTERN=N",
		field: one("TEXT", parseText, func(c *Config) *string { return &c.VerboseFiles }),
	},
	{
		Name:  "log",
		Help:  "write what the console would show to this file instead",
		field: one("PATH", parsePath[string], func(c *Config) *string { return &c.LogFile }),
	},
	{
		Name:  "alsologtostderr",
		Help:  "with --log, write to the console as well",
		field: toggle(func(c *Config) *bool { return &c.LogToConsole }),
	},
	{
		Name:  "supervisor-metrics",
		Help:  "serve rove's own metrics, on port 6446, to other machines too",
		field: toggle(func(c *Config) *bool { return &c.ExposeMetrics }),
	},
	{
		Name: "etcd-expose-metrics", ServerOnly: true,
		Help:  "serve etcd's metrics on port 2381, to other machines too",
		field: toggle(func(c *Config) *bool { return &c.EtcdMetrics }),
	},
	{
		Name:  "enable-pprof",
		Help:  "serve rove's own profiles at 127.0.0.1:6446/debug/pprof/",
		field: toggle(func(c *Config) *bool { return &c.Pprof }),
	},
}
