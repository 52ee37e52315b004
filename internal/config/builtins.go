package config

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"rove/internal/cluster"
)

// disableable are the built-in services that the disable setting speaks for.
var disableable = []cluster.Addon{cluster.CoreDNS, cluster.ServiceLB, cluster.Traefik, cluster.LocalStorage, cluster.MetricsServer, cluster.Runtimes}

// builtinSettings are the rows of the table that are about the built-in services.
var builtinSettings = []Setting{
	{
		Name: "disable", ClusterWide: true,
		Help:  "the add-ons to disable: coredns, servicelb, traefik, local-storage, metrics-server, runtimes; the rest are enabled, and none enables all",
		field: field{List, "SERVICE", storeDisable},
	},
	{
		Name: "disable-network-policy", ClusterWide: true,
		Help:  "do not enforce NetworkPolicy",
		field: addonSetting(cluster.NetworkPolicy),
	},
	{
		Name: "disable-helm-controller", ClusterWide: true,
		Help:  "do not install HelmCharts",
		field: addonSetting(cluster.HelmController),
	},
	{
		Name: "disable-kube-proxy", ClusterWide: true,
		Help:  "run no kube-proxy, for a CNI that replaces it",
		field: addonSetting(cluster.KubeProxy),
	},
	{
		Name: "embedded-registry", ClusterWide: true,
		Help:  "let nodes pull images' layers from each other, by digest",
		field: field{Switch, "", storeOptIn(cluster.EmbeddedRegistry)},
	},
	{
		Name:  "default-local-storage-path",
		Help:  "where nodes keep local-path volumes (default: storage in each one's data directory)",
		field: one("PATH", parsePath[string], func(c *Config) *string { return &c.LocalStoragePath }),
	},
	{
		Name:  "system-default-registry",
		Help:  "the registry to pull Traefik from, the only image that rove asks for (default: docker.io)",
		field: one("TEXT", parseRegistry, func(c *Config) *string { return &c.SystemRegistry }),
	},
}

func (c *Config) setSwitch(b cluster.Addon, off bool) {
	if c.Cluster.Addons.Off == nil {
		c.Cluster.Addons.Off = map[cluster.Addon]bool{}
	}
	c.Cluster.Addons.Off[b] = off
}

func addonSetting(b cluster.Addon) field {
	return field{Switch, "", func(c *Config, v value) (string, error) {
		off, err := ParseBool(v.text)
		c.setSwitch(b, off)
		return strconv.FormatBool(off), err
	}}
}

// flannel is not a service that can be switched off, but people list it beside flannel-backend none.
const flannel = "flannel"

// otherNames maps RKE2's charts, and what else k3s takes, to rove's add-ons.
var otherNames = map[string]cluster.Addon{
	"rke2-coredns": cluster.CoreDNS, "rke2-metrics-server": cluster.MetricsServer, "rke2-runtimeclasses": cluster.Runtimes,
	"rke2-ingress-nginx": cluster.Traefik, "rke2-traefik": cluster.Traefik, "rke2-traefik-crd": cluster.Traefik,
}

// absentAddons are those of k3s and RKE2 that rove has no part of.
var absentAddons = []string{
	"ccm", "rke2-snapshot-controller", "rke2-snapshot-controller-crd", "rke2-snapshot-validation-webhook", "rke2-security-responder", "rke2-calico-crd",
	"rancher-vsphere-cpi", "rancher-vsphere-csi", "harvester-cloud-provider", "harvester-csi-driver", "rke2-ovirt-csi-driver",
}

func storeDisable(c *Config, v value) (string, error) {
	name := strings.ToLower(v.text)
	c.ingress.disabled = append(c.ingress.disabled, name)
	name = cmp.Or(string(otherNames[name]), name)
	for _, b := range disableable {
		c.choose(b, string(b) != name)
	}
	chart, isChart := strings.CutPrefix(name, "rke2-")
	switch {
	case name == "none" || slices.Contains(disableable, cluster.Addon(name)):
	case name == flannel:
		c.disablesFlannel = true
	case isChart && slices.Contains(ownCNIs, chart):
		c.cni.disabled = append(c.cni.disabled, chart)
		name = flannel
	case isChart && slices.Contains(otherCNIs, chart):
		c.cni.disabled = append(c.cni.disabled, chart)
	case name == "rke2-kube-proxy":
		c.notef("%s: kube-proxy is no chart, here or in today's RKE2: disable-kube-proxy is what disables it", v.from)
		name = "none"
	case slices.Contains(absentAddons, name):
		c.notef("%s: rove has no %s to disable", v.from, name)
		name = "none"
	default:
		return "", errors.New("write coredns, servicelb, traefik, local-storage, metrics-server, runtimes or none; to leave a manifest out, put FILE.skip beside it")
	}
	return name, nil
}

var registryName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._:/-]*$`)

func parseRegistry(text string) (string, error) {
	if !registryName.MatchString(text) || strings.Contains(text, "//") {
		return "", errors.New("write a registry like registry.example:5000, with no scheme")
	}
	return text, nil
}
