package config

import (
	"errors"
	"strconv"

	"rove/internal/cluster"
)

// optInSettings switch on add-ons that are off by default. They follow builtinSettings and rke2Addons, whose values they check.
var optInSettings = []Setting{
	{
		Name: "traefik-chart", ClusterWide: true,
		Help:  "run Traefik from its official Helm chart, as a HelmChartConfig named traefik also does",
		field: field{Switch, "", storeTraefikChart},
	},
	{
		Name: "real-endpoints", ClusterWide: true,
		Help:  "run DNS as pods, and list the servers' own addresses in the kubernetes Service, for a CNI such as Cilium or Calico",
		field: field{Switch, "", storeOptIn(cluster.RealEndpoints)},
	},
}

func storeTraefikChart(c *Config, v value) (string, error) {
	on, err := ParseBool(v.text)
	c.setSwitch(cluster.TraefikChart, !on)
	if addons := c.Cluster.Addons; on && (!addons.On(cluster.Traefik) || !addons.On(cluster.HelmController)) {
		err = errors.New("it has no effect while traefik or the Helm controller is disabled: drop one or the other")
	}
	return strconv.FormatBool(on), err
}

// storeOptIn is for an add-on that is off until its setting is true.
func storeOptIn(addon cluster.Addon) func(*Config, value) (string, error) {
	return func(c *Config, v value) (string, error) {
		on, err := ParseBool(v.text)
		c.setSwitch(addon, !on)
		return strconv.FormatBool(on), err
	}
}
