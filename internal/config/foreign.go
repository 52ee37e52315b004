package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
)

const (
	onePort  = "rove has one port for the API and its own traffic: use https-listen-port and bind-address"
	ownCNI   = "rove has no flannel: use flannel-backend, or give none there and bring a CNI"
	allRoles = "every server runs an API server and has a part in the datastore: add agents, or use datastore-endpoint"
)

// foreignSettings are k3s's names for what rove does anyway, or does not do.
var foreignSettings = slices.Concat([]Setting{
	noEffect("prefer-bundled-bin", "containerd always finds rove's own programs first"),
	refusedSwitch("docker", "rove has no Docker shim: run cri-dockerd, and give its socket as container-runtime-endpoint"),
	refusedSwitch("rootless", "running pods needs root; a server with disable-agent does not"),
	refusedSwitch("selinux", "rove has no SELinux policy: leave it out, or run a containerd that has one at container-runtime-endpoint"),
	refusedSwitch("disable-apiserver-lb", "the balancer is how components follow moves: leave it out, and give your load balancer as server"),
	refused("flannel-conf", ownCNI),
	refused("flannel-cni-conf", ownCNI),
	refused("airgap-extra-registry", "imported images keep their names: tag them as pods will ask for them"),
}, forServers([]Setting{
	noEffect("secrets-encryption", "Secrets are always encrypted in the datastore"),
	noEffect("disable-cloud-controller", "rove runs no cloud controller; for an outside one, give kubelet-arg cloud-provider=external"),
	noEffect("tls-san-security", "the API's certificate never takes a name from a caller; add names with tls-san"),
	refusedSwitch("disable-apiserver", allRoles),
	refusedSwitch("disable-etcd", allRoles),
	refusedSwitch("kine-tls", "kine listens only on a socket that root alone can reach: leave it out"),
	refused("apiserver-port", onePort),
	refused("apiserver-bind-address", onePort),
	refused("supervisor-port", onePort),
	refused("helm-job-image", "rove installs charts with no job pod: leave it out"),
	refused("servicelb-namespace", "rove's LoadBalancers need no pods: leave it out"),
	refused("kube-cloud-controller-manager-arg", "rove runs no cloud controller: leave it out"),
}))

// noEffect is a switch for something that is always so. Turning it off is noted.
func noEffect(name, why string) Setting {
	return Setting{Name: name, Class: NoEffect, Help: why, field: field{Switch, "", func(c *Config, v value) (string, error) {
		on, err := ParseBool(v.text)
		if err == nil && !on {
			c.notes = append(c.notes, fmt.Sprintf("%s: %s cannot be false: %s", v.from, name, why))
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
