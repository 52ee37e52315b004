package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
)

const (
	kineSocket = "kine listens only on a socket that root alone can reach"
	onePort    = "rove has one port for the API and its own traffic: use https-listen-port and bind-address"
	ownCNI     = "rove has no flannel: use flannel-backend, or give none there and bring a CNI"
	allRoles   = "every server runs an API server and has a part in the datastore: add agents, or use datastore-endpoint"
)

// foreignSettings are k3s's names for what rove does anyway, or does not do.
var foreignSettings = slices.Concat([]Setting{
	noEffect("prefer-bundled-bin", "containerd always finds rove's own programs first"),
	{
		Name: "selinux", Class: NoEffect,
		Help:  "where SELinux is off there is nothing to label; where it is on, this is refused, unless container-runtime-endpoint is given",
		field: toggle(func(c *Config) *bool { return &c.SELinux }),
	},
	refusedSwitch("docker", "rove has no Docker shim: run cri-dockerd, and give its socket as container-runtime-endpoint"),
	refusedSwitch("rootless", "running pods needs root; a server with disable-agent does not"),
	refusedSwitch("disable-apiserver-lb", "the balancer is how components follow moves: leave it out, and give your load balancer as server"),
	refused("flannel-conf", ownCNI),
	refused("flannel-cni-conf", ownCNI),
	refused("airgap-extra-registry", "imported images keep their names: tag them as pods will ask for them"),
}, forServers([]Setting{
	noEffect("secrets-encryption", "Secrets are always encrypted in the datastore"),
	noEffect("disable-cloud-controller", "rove runs no cloud controller; for an outside one, give kubelet-arg cloud-provider=external"),
	noEffect("tls-san-security", "the API's certificate never takes a name from a caller; add names with tls-san"),
	{
		Name: "kine-tls", Class: NoEffect, Help: kineSocket,
		field: field{Switch, "", func(c *Config, v value) (string, error) {
			on, err := ParseBool(v.text)
			if on {
				c.notef("%s: kine-tls has no effect: %s", v.from, kineSocket)
			}
			return strconv.FormatBool(on), err
		}},
	},
	refusedSwitch("disable-apiserver", allRoles),
	refusedSwitch("disable-etcd", allRoles),
	refused("apiserver-port", onePort),
	refused("apiserver-bind-address", onePort),
	refused("supervisor-port", onePort),
}), forServers(slices.Concat(
	needlessSettings("rove installs charts with no job pod", "helm-job-image", "helm-controller-arg"),
	needlessSettings("rove's LoadBalancers need no pods", "servicelb-namespace"),
	needlessSettings("rove keeps no ETCDSnapshotFile objects; rove snapshot list looks afresh", "etcd-snapshot-reconcile-interval"),
	needlessSettings(noController, "kube-cloud-controller-manager-arg", "kube-cloud-controller-arg"),
)))

// needlessSettings take any text, with a note.
func needlessSettings(why string, names ...string) (settings []Setting) {
	for _, name := range names {
		settings = append(settings, Setting{Name: name, Class: NoEffect, Help: why, field: field{Args, "TEXT", func(c *Config, v value) (string, error) {
			c.notef("%s: %s has no effect: %s", v.from, name, why)
			return unused, nil
		}}})
	}
	return settings
}

// unused is shown in place of a needless value, which may well be a cloud's password.
const unused = "(unused)"

func (c *Config) notef(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(c.notes, note) {
		c.notes = append(c.notes, note)
	}
}

// noEffect is a switch for something that is always so. Turning it off is noted.
func noEffect(name, why string) Setting {
	return Setting{Name: name, Class: NoEffect, Help: why, field: field{Switch, "", func(c *Config, v value) (string, error) {
		on, err := ParseBool(v.text)
		if err == nil && !on {
			c.notef("%s: %s cannot be false: %s", v.from, name, why)
		}
		return strconv.FormatBool(on), err
	}}}
}

func refused(name, instead string) Setting {
	return Setting{Name: name, Class: Refused, Help: instead, field: field{Args, "TEXT", func(*Config, value) (string, error) {
		return "", errors.New(instead)
	}}}
}

// refusedSwitch may be given as false.
func refusedSwitch(name, instead string) Setting {
	return Setting{Name: name, Class: Refused, Help: instead, field: field{Switch, "", func(_ *Config, v value) (string, error) {
		on, err := ParseBool(v.text)
		if on {
			err = errors.New(instead)
		}
		return "false", err
	}}}
}
