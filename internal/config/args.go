package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Arg is a flag for one of the components.
type Arg struct{ Name, Value string }

func (a Arg) String() string { return a.Name + "=" + a.Value }

var argName = regexp.MustCompile(`^[a-z][a-z0-9.-]*$`)

// wiring lists the flags of a component that rove depends on, each with the setting to use instead.
type wiring map[string]string

const (
	// none marks a flag that no setting replaces.
	none = ""

	clusterCIDR = "cluster-cidr"
	serviceCIDR = "service-cidr"
)

func splitArg(text string) (name, value string) {
	name, value, hasValue := strings.Cut(strings.TrimLeft(text, "-"), "=")
	if !hasValue {
		value = "true"
	}
	// Kubernetes reads _ in a flag's name as -, so it is no way around the lists below.
	return strings.ReplaceAll(name, "_", "-"), value
}

// last returns the value that a component would take for a flag, or empty.
func last(args []Arg, name string) string {
	for _, arg := range slices.Backward(args) {
		if arg.Name == name {
			return arg.Value
		}
	}
	return ""
}

func (w wiring) parse(text string) (Arg, error) {
	name, value := splitArg(text)
	if !argName.MatchString(name) {
		return Arg{}, errors.New("write flag=value")
	}
	switch instead, wired := w[name]; {
	case wired && instead == none:
		return Arg{}, fmt.Errorf("rove sets %s itself and depends on it: leave it out", name)
	case wired:
		return Arg{}, fmt.Errorf("rove sets %s itself: use the setting %s", name, instead)
	}
	return Arg{name, value}, nil
}

// lifted are the kubelet's flags that mean one of rove's settings.
var lifted = map[string]string{"node-ip": "node-ip", "node-labels": "node-label", "register-with-taints": "node-taint"}

var kubeletWiring = wiring{
	"hostname-override": "node-name", "cluster-dns": "cluster-dns", "cluster-domain": "cluster-domain",
	"config": "kubelet-config-dir", "config-dir": "kubelet-config-dir", "address": "bind-address",
	"container-runtime-endpoint": "container-runtime-endpoint",
	"kubeconfig":                 none, "bootstrap-kubeconfig": none, "register-node": none,
	"port": none, "healthz-port": none, "healthz-bind-address": none,
	"tls-cert-file": none, "tls-private-key-file": none, "client-ca-file": none,
	"rotate-certificates": none, "rotate-server-certificates": none,
}

var proxyWiring = wiring{
	"hostname-override": "node-name", "cluster-cidr": clusterCIDR,
	"config": "kube-proxy-configuration", "kubeconfig": none, "master": none,
}

var etcdWiring = wiring{
	"data-dir": "data-dir", "force-new-cluster": "cluster-reset",
	"name": none, "config-file": none, "wal-dir": none, "listen-client-urls": none, "advertise-client-urls": none,
	"listen-peer-urls": none, "initial-advertise-peer-urls": none, "initial-cluster": none,
	"initial-cluster-state": none, "initial-cluster-token": none, "peer-cert-file": none, "peer-key-file": none,
	"peer-trusted-ca-file": none, "peer-client-cert-auth": none,
}

var apiServerWiring = wiring{
	"secure-port": "https-listen-port", "advertise-address": "advertise-address",
	"service-cluster-ip-range": serviceCIDR, "service-node-port-range": "service-node-port-range",
	"tls-cert-file": "tls-san", "tls-private-key-file": "tls-san",
	"bind-address": "bind-address", "etcd-servers": "datastore-endpoint", "client-ca-file": none, "endpoint-reconciler-type": none,
	"egress-selector-config-file": "egress-selector-mode", "kubelet-preferred-address-types": none, "kubelet-certificate-authority": none,
	"kubelet-client-certificate": none, "kubelet-client-key": none, "enable-aggregator-routing": none,
	"encryption-provider-config": none,
}

var controllerWiring = wiring{
	"cluster-cidr": clusterCIDR, "service-cluster-ip-range": serviceCIDR,
	"kubeconfig": none, "master": none, "allocate-node-cidrs": none, "node-cidr-mask-size": none,
	"node-cidr-mask-size-ipv4": none, "root-ca-file": none,
}

var schedulerWiring = wiring{"kubeconfig": none, "master": none}
