package servicelb

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rove/internal/cluster"
	"rove/internal/mesh/addrbook"
)

func addrs(texts string) (all []netip.Addr) {
	for text := range strings.FieldsSeq(texts) {
		all = append(all, netip.MustParseAddr(text))
	}
	return all
}

// floater describes a Service.
type floater struct {
	name, namespace, asks, has, shows string
	port                              int32
}

func (f floater) service(age int) *core.Service {
	s := &core.Service{
		ObjectMeta: meta.ObjectMeta{Name: f.name, Namespace: f.namespace, CreationTimestamp: meta.NewTime(time.Unix(int64(age), 0))},
		Spec: core.ServiceSpec{
			Type: core.ServiceTypeLoadBalancer, LoadBalancerIP: f.asks, IPFamilies: []core.IPFamily{core.IPv4Protocol},
			Ports: []core.ServicePort{{Port: 443 + f.port, Protocol: core.ProtocolTCP}},
		},
	}
	if f.has != "" {
		s.Status.Conditions = []meta.Condition{{Type: floats, Message: f.has}}
	}
	if f.shows != "" {
		s.Status.LoadBalancer.Ingress = []core.LoadBalancerIngress{{IP: f.shows}}
	}
	return s
}

func TestFloating(t *testing.T) {
	pool := Floating{Allowed: true, HasPool: true, Pool: addrs("10.0.0.240 10.0.0.241 10.0.0.242"), Shared: addrs("10.0.0.1")}
	with := func(f Floating, held, taken string) Floating {
		f.Held, f.Taken = addrs(held), addrs(taken)
		return f
	}
	noPool := Floating{Allowed: true, Shared: pool.Shared}
	for name, c := range map[string]struct {
		floating Floating
		services []floater
		// want has, for each Service, its reason, its floating addresses and those in its status.
		want string
	}{
		"status waits for a holder": {
			with(pool, "10.0.0.240", ""), []floater{{name: "a"}, {name: "b"}},
			"Served [10.0.0.240] [10.0.0.240]; NoHolder [10.0.0.241] []",
		},
		"an address stays, also between two holders": {
			pool, []floater{{name: "a"}, {name: "b", has: "10.0.0.240", shows: "10.0.0.240"}},
			"NoHolder [10.0.0.241] []; Served [10.0.0.240] [10.0.0.240]",
		},
		"and while no node has a LAN": {
			Floating{Allowed: true, HasPool: true}, []floater{{name: "a", has: "10.0.0.240", shows: "10.0.0.240"}, {name: "b"}},
			"Served [10.0.0.240] [10.0.0.240]; PoolExhausted [] []",
		},
		"a host part is kept in a new subnet": {
			pool, []floater{{name: "a"}, {name: "b", has: "10.9.0.240", shows: "10.9.0.240"}},
			"NoHolder [10.0.0.241] []; NoHolder [10.0.0.240] []",
		},
		"another machine's is skipped, and the pool runs out": {
			with(pool, "", "10.0.0.240"), []floater{{name: "a", has: "10.0.0.240"}, {name: "b"}, {name: "c"}},
			"NoHolder [10.0.0.241] []; NoHolder [10.0.0.242] []; PoolExhausted [] []",
		},
		"one that is asked for is not captured while another machine has it": {
			with(noPool, "", "10.0.0.9"), []floater{{name: "a", asks: "10.0.0.9", has: "10.0.0.9", shows: "10.0.0.9"}},
			"AddressTaken [10.0.0.9] []",
		},
		"sharing": {
			noPool, []floater{{name: "a", asks: "10.0.0.9"}, {name: "b", asks: "10.0.0.9", port: 1}, {name: "c", asks: "10.0.0.9"}, {name: "d", namespace: "x", asks: "10.0.0.9", port: 2}},
			"NoHolder [10.0.0.9] []; NoHolder [10.0.0.9] []; AddressConflict [] []; AddressConflict [] []",
		},
		"an older Service cannot take one by an edit": {
			pool, []floater{{name: "a", asks: "10.0.0.241", has: "10.0.0.240"}, {name: "b", has: "10.0.0.241"}},
			"AddressConflict [] []; NoHolder [10.0.0.241] []",
		},
		"bad addresses": {
			pool, []floater{{name: "a", asks: "10.0.0.9"}, {name: "b", asks: "soon"}, {name: "c", asks: "fd00::1"}},
			"BadAddress [] []; BadAddress [] []; BadAddress [] []",
		},
		"a node's address means the nodes'": {pool, []floater{{name: "a", asks: "10.0.0.1"}}, "Served [] [10.0.0.1]"},
		"a released cluster":                {Floating{}, []floater{{name: "a", asks: "10.0.0.9"}}, "Served [] [10.0.0.1]"},
	} {
		w := World{Floating: c.floating, Nodes: []Node{{Name: "n", Addrs: addrs("10.0.0.1")}}}
		for age, f := range c.services {
			w.Services = append(w.Services, f.service(age))
		}
		var got []string
		outcomes := w.Assign()
		for _, f := range c.services {
			o := outcomes[f.namespace+"/"+f.name]
			got = append(got, fmt.Sprint(o.Reason, " ", o.Floating, o.Addrs))
			if ignored := strings.Contains(o.Message, "loadBalancerIP counts only"); ignored == c.floating.Allowed {
				t.Errorf("%s: %s", name, o.Message)
			}
		}
		if strings.Join(got, "; ") != c.want {
			t.Errorf("%s: got %s, want %s", name, strings.Join(got, "; "), c.want)
		}
	}
}

func TestPoolFollowsMostNodes(t *testing.T) {
	on := func(subnet string) addrbook.Entry {
		return addrbook.Entry{NodeInfo: addrbook.NodeInfo{Node: &cluster.NodeSpec{}, Front: addrbook.Front{Subnets: []netip.Prefix{netip.MustParsePrefix(subnet)}}}}
	}
	parts, _ := cluster.ParseLANRange(".254-.255")
	fixed, _ := cluster.ParseLANRange("10.1.0.254/31")
	got := resolvePool([]cluster.LANRange{parts, fixed}, []addrbook.Entry{on("10.1.0.0/24"), on("10.2.0.0/24"), on("10.2.0.0/24")})
	if fmt.Sprint(got) != "[10.2.0.254 10.1.0.254]" {
		t.Errorf("got %v", got)
	}
}

func TestWhatStatusShowsOfANode(t *testing.T) {
	today := addrbook.Entry{NodeInfo: addrbook.NodeInfo{Capabilities: cluster.OwnCapabilities(), Addresses: addrs("10.0.0.1 10.2.0.1")}}
	behindNAT, ipvs := today, today
	behindNAT.Probe.NAT = netip.MustParseAddr("203.0.113.9")
	ipvs.IPVS = true
	narrow := cluster.Exposure{Scope: cluster.InRanges, Ranges: []netip.Prefix{netip.MustParsePrefix("10.2.0.0/24")}}
	for name, c := range map[string]struct {
		member         addrbook.Entry
		exposure       cluster.Exposure
		external, want string
	}{
		"its own":                   {member: today, want: "[10.0.0.1] []"},
		"only the external one":     {member: today, external: "203.0.113.1", want: "[203.0.113.1] []"},
		"both for a released node":  {external: "203.0.113.1", want: "[203.0.113.1 10.0.0.1] []"},
		"both in ipvs mode":         {member: ipvs, external: "203.0.113.1", want: "[203.0.113.1 10.0.0.1] []"},
		"none behind NAT":           {member: behindNAT, want: "[] [10.0.0.1]"},
		"only those that it may be": {member: today, exposure: narrow, external: "203.0.113.1", want: "[10.2.0.1] []"},
	} {
		n := &core.Node{Status: core.NodeStatus{Addresses: []core.NodeAddress{{Type: core.NodeInternalIP, Address: "10.0.0.1"}, {Type: core.NodeExternalIP, Address: c.external}}}}
		node := describe(n, c.member, cluster.Settings{Frontend: cluster.Frontend{Exposure: c.exposure}}, nil)
		if got := fmt.Sprint(node.Addrs, node.Private); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestPrivateAddressesAreALastResort(t *testing.T) {
	s := floater{name: "a"}.service(0)
	nodes := []Node{{Name: "home", Private: addrs("192.168.1.2")}, {Name: "cloud", Addrs: addrs("203.0.113.1")}}
	if got := fmt.Sprint(World{Nodes: nodes}.place(s).Addrs, World{Nodes: nodes[:1]}.place(s).Addrs); got != "[203.0.113.1] [192.168.1.2]" {
		t.Errorf("got %s", got)
	}
}
