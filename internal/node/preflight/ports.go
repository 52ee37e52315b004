package preflight

import (
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/base/wellknown"
	"rove/internal/builtin/podnet"
	"rove/internal/cluster"
	"rove/internal/config"
)

// release is how long the children of a rove that was just killed may take to let go of their ports.
const release = 2 * time.Second

type port struct {
	protocol string
	host     string
	number   uint16
	purpose  string
}

func portsOf(c config.Config) []port {
	local := wellknown.Loopback.String()
	public := ""
	if _, only := c.Bound(); only {
		public = local // the bound address may be yet to come
	}
	ports := []port{{"udp", "", wellknown.BeaconPort, "beacons"}, {"tcp", local, c.BalancerPort, "the balancer"}, {"tcp", local, wellknown.MetricsPort, "its metrics"}}
	if c.IsServer() {
		ports = append(ports,
			port{"tcp", public, c.APIPort, "the API"},
			port{"tcp", cluster.Member{}.EtcdPeer().Addr().String(), wellknown.EtcdPeerPort, "etcd"},
			port{"tcp", local, wellknown.ControllersPort, "the controller manager"},
			port{"tcp", local, wellknown.SchedulerPort, "the scheduler"})
	}
	if c.RunsPods() {
		ports = append(ports,
			port{"tcp", public, wellknown.KubeletPort, "the kubelet"},
			port{"tcp", local, wellknown.KubeletHealthPort, "the kubelet"})
		if c.Cluster.Addons.On(cluster.KubeProxy) && !fsutil.Exists(c.DataDir.Book()) { // later, its replacement may hold that
			ports = append(ports, port{"tcp", "", wellknown.ProxyHealthPort, "kube-proxy"})
		}
		// A device that holds this one is for checkVXLANPort.
		if device, _ := podnet.PortHolder(); device == "" && backendOf(c).Port != 0 {
			ports = append(ports, port{"udp", "", backendOf(c).Port, "pod traffic"})
		}
	}
	return ports
}

// backendOf returns the backend of the node's cluster, or else the one that it would found with.
func backendOf(c config.Config) podnet.Traits {
	settings := c.Cluster.WithDefaults()
	if membership, err := fsutil.Load[cluster.Membership](c.DataDir.Membership()); err == nil {
		settings = membership.Trust.Settings.WithDefaults()
	}
	return podnet.TraitsOf(settings.CurrentBackend(), settings)
}

func checkPorts(c config.Config) error {
	faults := []error{checkVXLANPort(c)}
	deadline := time.Now().Add(release)
	for _, p := range portsOf(c) {
		err := p.try()
		for ; errors.Is(err, syscall.EADDRINUSE) && time.Now().Before(deadline); err = p.try() {
			time.Sleep(50 * time.Millisecond)
		}
		faults = append(faults, p.explain(err))
	}
	return errors.Join(faults...)
}

// explain words the result of a try.
func (p port) explain(err error) error {
	if errors.Is(err, syscall.EADDRINUSE) {
		return fault.Errorf("%s port %d, which rove needs for %s, is in use", p.protocol, p.number, p.purpose).
			Remedy("stop what holds it, often another Kubernetes; this shows what: ss -lnp --%s sport = %d", p.protocol, p.number)
	}
	if err != nil {
		return fault.Errorf("cannot listen for %s: %w", p.purpose, err).Remedy("bring the loopback device up; ports below 1024 need root")
	}
	return nil
}

// checkVXLANPort names another network's device, for which ss would show no process.
func checkVXLANPort(c config.Config) error {
	device, leftover := podnet.PortHolder()
	if device == "" || leftover || !c.RunsPods() || backendOf(c).Port != wellknown.VXLANPort {
		return nil
	}
	if _, err := net.InterfaceByName(wellknown.VXLAN); err == nil {
		return nil // rove's own has the port, also while rove is stopped
	}
	return fault.Errorf("udp port %d, which rove needs for pod traffic, is in use by the device %s", wellknown.VXLANPort, device).
		Remedy("stop the network that made it, and run: ip link delete %s", device)
}

func (p port) try() (err error) {
	var socket io.Closer
	if address := net.JoinHostPort(p.host, fmt.Sprint(p.number)); p.protocol == "udp" {
		socket, err = net.ListenPacket("udp", address)
	} else {
		socket, err = net.Listen("tcp", address)
	}
	if err != nil {
		return err
	}
	return socket.Close()
}
