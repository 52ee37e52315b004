package config

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"rove/internal/cluster"
)

// Hardening is what rove does for a benchmark or an auditor.
type Hardening struct {
	CIS bool
	// These are the user's files, which replace the profile's.
	AuditPolicy, Admission string
}

var hardeningSettings = []Setting{
	{
		Name:  "profile",
		Help:  "cis enforces restricted Pod Security outside kube-system, keeps an audit log, and checks the kernel's settings",
		field: field{Single, "PROFILE", storeProfile},
	},
	{
		Name: "audit-policy-file", ServerOnly: true,
		Help:  "keep an audit log by this policy, in server/audit in the data directory",
		field: one("PATH", parsePath[string], func(c *Config) *string { return &c.Hardening.AuditPolicy }),
	},
	{
		Name: "pod-security-admission-config-file", ServerOnly: true,
		Help:  "the API server's AdmissionConfiguration",
		field: one("PATH", parsePath[string], func(c *Config) *string { return &c.Hardening.Admission }),
	},
}

var cisProfile = regexp.MustCompile(`(?i)^cis(-1\.\d+)?$`)

func storeProfile(c *Config, v value) (string, error) {
	if !cisProfile.MatchString(v.text) {
		return "", errors.New("the only profile is cis; etcd has no user of its own in rove")
	}
	c.Hardening.CIS = true
	c.ProtectKernel = true
	c.notef("%s: profile cis covers Pod Security, auditing and the kernel's settings; it does not run etcd as a user of its own, "+
		"add NetworkPolicies, or keep default ServiceAccounts' tokens out of pods", v.from)
	return "cis", nil
}

// rke2Addons come after disable in the table, and never enable what that names.
var rke2Addons = []Setting{
	{
		Name: "ingress-controller", ClusterWide: true,
		Help:  "RKE2's way to choose one: traefik and ingress-nginx mean rove's Traefik, and none disables that",
		field: field{List, "INGRESS", storeIngress},
	},
	{
		Name: "enable-servicelb", ClusterWide: true,
		Help: "RKE2's switch for servicelb, which rove enables by default",
		field: field{Switch, "", func(c *Config, v value) (string, error) {
			on, err := ParseBool(v.text)
			c.choose(cluster.ServiceLB, on)
			return strconv.FormatBool(on), err
		}},
	},
}

func (c *Config) choose(b cluster.Addon, on bool) { c.setSwitch(b, c.Cluster.Addons.Off[b] || !on) }

// ingressChoice is what disable and ingress-controller say of RKE2's two controllers, for both of which rove has Traefik.
type ingressChoice struct {
	// disabled are the names under disable, as they were written.
	disabled []string
	served   bool
}

// storeIngress lets only the selected controller's chart count, since those who move to one disable the other's.
func storeIngress(c *Config, v value) (string, error) {
	name, err := oneOf("traefik", "ingress-nginx", "none")(v.text)
	disabled := slices.Contains(c.ingress.disabled, "rke2-"+name) || slices.Contains(c.ingress.disabled, string(cluster.Traefik))
	serves := name != "none" && !disabled
	c.ingress.served = c.ingress.served || serves
	c.setSwitch(cluster.Traefik, !c.ingress.served)
	if name == "ingress-nginx" && serves {
		c.notef("%s: rove serves Ingresses with Traefik, which reads neither nginx's class nor its annotations", v.from)
	}
	return name, err
}

// cniChoice is what cni and disable say of RKE2's CNI charts.
type cniChoice struct {
	selected, disabled []string
}

// ownCNIs are those that rove's network stands in for, and otherCNIs those that a user has to bring.
var (
	ownCNIs   = []string{"canal", flannel}
	otherCNIs = []string{"calico", "cilium", "multus"}
)

func storeCNI(c *Config, v value) (string, error) {
	name, err := oneOf(slices.Concat(ownCNIs, otherCNIs, []string{"none"})...)(v.text)
	if err != nil {
		return "", err
	}
	c.cni.selected = append(c.cni.selected, name)
	if name == "none" {
		c.Cluster.Backend = cmp.Or(c.Cluster.Backend, cluster.NoBackend)
	}
	return name, nil
}

// brought reports whether the user installs the CNI: none is selected, or the chart of the selected one is disabled.
func (c cniChoice) brought() bool {
	main := "canal"
	for _, name := range c.selected {
		if name != "multus" {
			main = name
		}
	}
	return main == "none" || slices.Contains(c.disabled, main)
}

// settleCNI follows the whole table, since cni and disable decide together.
func (c *Config) settleCNI() {
	if c.cni.brought() {
		c.Cluster.Backend = cmp.Or(c.Cluster.Backend, cluster.NoBackend)
	}
}

func (c Config) cniContradictions() (faults []error) {
	for _, name := range c.cni.selected {
		if slices.Contains(otherCNIs, name) && !slices.Contains(c.cni.disabled, name) {
			faults = append(faults, fmt.Errorf("cni: rove does not hold %s: give none, and install it with a HelmChart in server/manifests", name))
		}
	}
	stated := len(c.cni.selected) > 0 || c.cni.brought()
	if stated && c.cni.brought() != (c.Cluster.Backend == cluster.NoBackend) {
		faults = append(faults, errors.New("flannel-backend says otherwise than cni, or than the CNI chart under disable: keep one"))
	}
	return faults
}

func storeCloudProvider(c *Config, v value) (string, error) {
	if !strings.EqualFold(v.text, "external") {
		return "", errors.New("rove holds no cloud's controller: give external, and install yours with a HelmChart in server/manifests")
	}
	c.KubeletArgs = append(c.KubeletArgs, Arg{"cloud-provider", "external"})
	return "external", nil
}

// Variable is one of a component's environment. It may be a password, so it is shown as a secret is.
type Variable struct{ Program, Name, Value string }

func (v Variable) String() string { return v.Name + "=" + Secret{text: v.Value}.String() }

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

func extraEnv(program string, serverOnly bool) Setting {
	f := list("VARIABLE=VALUE", func(text string) (Variable, error) {
		name, value, hasValue := strings.Cut(text, "=")
		if !hasValue || !variableName.MatchString(name) || strings.Contains(value, "\x00") {
			return Variable{}, errors.New("write VARIABLE=value")
		}
		// etcd reads each of its flags from a variable too.
		if flag, isFlag := strings.CutPrefix(name, "ETCD_"); isFlag && program == "etcd" {
			if _, err := wirings[etcdArg].parse(strings.ToLower(flag)); err != nil {
				return Variable{}, err
			}
		}
		return Variable{program, name, value}, nil
	}, func(c *Config) *[]Variable { return &c.ExtraEnv })
	f.Shape = Args
	return Setting{Name: program + "-extra-env", ServerOnly: serverOnly, Help: "an extra variable for the environment of " + program, field: f}
}

var rke2ComponentSettings = []Setting{
	extraEnv("kube-proxy", false), extraEnv("etcd", true), extraEnv("kube-apiserver", true),
	extraEnv("kube-controller-manager", true), extraEnv("kube-scheduler", true),
	{
		Name:  "cloud-provider-name",
		Help:  "external has an outside cloud controller set up this Node, as kubelet-arg cloud-provider=external does",
		field: field{Single, "CLOUD", storeCloudProvider},
	},
}

const (
	hostFiles    = "components see the host's files where they are"
	noController = "rove runs no cloud controller"
)

// extraMount is needless, unless it shows a file under another path.
func extraMount(program string, serverOnly bool) Setting {
	store := func(c *Config, v value) (string, error) {
		if paths := strings.Split(v.text, ":"); len(paths) > 1 && filepath.Clean(paths[0]) != filepath.Clean(paths[1]) {
			return "", fmt.Errorf("%s: name %s in %s-arg, and leave this out", hostFiles, paths[0], program)
		}
		c.notef("%s: %s-extra-mount has no effect: %s", v.from, program, hostFiles)
		return unused, nil
	}
	return Setting{Name: program + "-extra-mount", ServerOnly: serverOnly, Class: NoEffect, Help: hostFiles, field: field{Args, "TEXT", store}}
}

// rke2Foreign are RKE2's names for what rove has no need of, or does not do.
var rke2Foreign = slices.Concat(
	[]Setting{
		extraMount("kube-proxy", false), extraMount("etcd", true), extraMount("kube-apiserver", true),
		extraMount("kube-controller-manager", true), extraMount("kube-scheduler", true),
		refused("kubelet-path", "rove runs the kubelet that it holds: leave it out"),
		refusedSwitch("node-name-from-cloud-provider-metadata", "rove asks no metadata service: give the name as node-name"),
	},
	forServers([]Setting{refusedSwitch("prime", "rove has no part in Rancher Prime: leave it out")}),
	needlessSettings("rove's components are not pods",
		"kube-apiserver-image", "kube-controller-manager-image", "kube-scheduler-image", "kube-proxy-image", "etcd-image", "runtime-image",
		"control-plane-resource-requests", "control-plane-resource-limits", "control-plane-probe-configuration"),
	needlessSettings(noController,
		"cloud-provider-config", "cloud-controller-manager-image", "cloud-controller-manager-extra-env", "cloud-controller-manager-extra-mount"),
)
