package podprobe

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"slices"
	"time"

	"rove/internal/base/fault"
	"rove/internal/base/wellknown"
	"rove/internal/cluster"
)

type dialer func(ctx context.Context, network, address string) (net.Conn, error)

var hostDial dialer = (&net.Dialer{}).DialContext

// service is something that every node serves to its pods.
type service struct {
	name string
	// virtual is the Service's address, unless that is not rove's to route. endpoint is where it leads, if that is on this node.
	virtual, endpoint netip.AddrPort
	answers           func(context.Context, dialer, netip.AddrPort) bool
}

// services returns cluster DNS in each family, and the API.
func services(settings cluster.Settings, addons cluster.Addons) (all []service) {
	add := func(s service) {
		if !addons.On(cluster.KubeProxy) || settings.Backend == cluster.NoBackend {
			s.virtual = netip.AddrPort{}
		}
		if addons.On(cluster.RealEndpoints) {
			s.endpoint = netip.AddrPort{}
		}
		if s.virtual.IsValid() || s.endpoint.IsValid() {
			all = append(all, s)
		}
	}
	if addons.On(cluster.CoreDNS) {
		for _, addr := range settings.DNS {
			add(service{"DNS", netip.AddrPortFrom(addr, 53), nodeLocal(addr, wellknown.DNSPort), resolves(settings)})
		}
	}
	api := settings.APIService()
	add(service{"the API", netip.AddrPortFrom(api, 443), nodeLocal(api, wellknown.BalancerPort), accepts})
	return all
}

func nodeLocal(like netip.Addr, port uint16) netip.AddrPort {
	return netip.AddrPortFrom(wellknown.FamilyOf(like).NodeLocal(), port)
}

// tryServices returns why a pod lacks the first service that it lacks.
func tryServices(ctx context.Context, pod dialer, all []service, patience time.Duration) error {
	for _, s := range all {
		if err := s.try(ctx, pod, hostDial, patience); err != nil {
			return err
		}
	}
	return nil
}

// try finds the broken part of the way, if any, by leaving out one part at a time.
func (s service) try(ctx context.Context, pod, host dialer, patience time.Duration) error {
	answers := func(dial dialer, at netip.AddrPort) bool {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		return s.answers(ctx, dial, at)
	}
	switch {
	case answers(pod, cmp.Or(s.virtual, s.endpoint)):
		return nil
	case !s.endpoint.IsValid():
		return fault.Errorf("pods cannot reach %s through its Service at %s", s.name, s.virtual).
			Remedy("if this lasts, see whether the Service has endpoints that this node reaches: kubectl get endpointslices -A")
	case !answers(host, s.endpoint):
		return fault.Errorf("%s does not answer at %s, even to the host", s.name, s.endpoint).
			Remedy("if this lasts, see rove's logs, and whether the host's firewall drops traffic on lo")
	case !answers(pod, s.endpoint):
		return fault.Errorf("pods cannot reach %s at %s, and the host can: it drops what comes from pods, or sends its answers elsewhere", s.name, s.endpoint).
			Remedy("let the host's firewall accept input from the interface %s; ip route get should name that for a pod's address", wellknown.Bridge)
	case !s.virtual.IsValid(): // it has just come up
		return nil
	}
	return fault.Errorf("Services do not work: pods reach %s at %s, but not through its Service at %s", s.name, s.endpoint, s.virtual).
		Remedy("if this lasts, see kube-proxy.log, and look for another program's rules or routes for %s", s.virtual.Addr())
}

// accepts tries only the way to the node's load balancer. Whether a server answers behind that has conditions of its own.
func accepts(ctx context.Context, dial dialer, at netip.AddrPort) bool {
	conn, err := dial(ctx, "tcp", at.String())
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// resolves returns a test that a DNS server knows the API's Service.
func resolves(settings cluster.Settings) func(context.Context, dialer, netip.AddrPort) bool {
	family := [...]string{wellknown.IPv4: "ip4", wellknown.IPv6: "ip6"}[settings.Primary()]
	return func(ctx context.Context, dial dialer, server netip.AddrPort) bool {
		resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, protocol, _ string) (net.Conn, error) {
			return dial(ctx, protocol, server.String())
		}}
		addrs, _ := resolver.LookupNetIP(ctx, family, "kubernetes.default.svc."+settings.Domain+".")
		return slices.ContainsFunc(addrs, func(a netip.Addr) bool { return a.Unmap() == settings.APIService() })
	}
}
