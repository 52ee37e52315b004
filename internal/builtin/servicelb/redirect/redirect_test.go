package redirect

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	core "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"rove/internal/base/wellknown"
	"rove/internal/cluster"
)

var own = []netip.Addr{netip.MustParseAddr("10.0.0.2")}

func objects(t *testing.T) Objects {
	o := Objects{Node: "n", Own: own, MayServe: true, Hosts: map[string][]string{"/here": {"n"}}}
	for _, text := range []string{
		`{metadata: {name: shared}, spec: {type: LoadBalancer, ports: [{port: 80, nodePort: 30080, protocol: TCP}]}, status: {
			loadBalancer: {ingress: [{ip: 10.0.0.1}, {ip: 10.0.0.2}]}, conditions: [{type: rove/LoadBalancer, message: "The nodes' addresses serve [80/TCP]"}]}}`,
		`{metadata: {name: edited}, spec: {type: LoadBalancer, ports: [{port: 22, protocol: TCP}]}, status: {
			loadBalancer: {ingress: [{ip: 10.0.0.1}]}, conditions: [{type: rove/LoadBalancer, message: "The nodes' addresses serve [81/TCP]"}]}}`,
		`{metadata: {name: here}, spec: {type: LoadBalancer, externalTrafficPolicy: Local}, status: {conditions: [{type: rove/FloatingAddress, message: "10.0.0.240,10.0.0.241"}]}}`,
		`{metadata: {name: there}, spec: {type: LoadBalancer, externalTrafficPolicy: Local}, status: {conditions: [{type: rove/FloatingAddress, message: "10.0.0.241,}; flush ruleset"}]}}`,
	} {
		s := &core.Service{}
		if err := yaml.Unmarshal([]byte(strings.ReplaceAll(text, "\t", " ")), s); err != nil {
			t.Fatal(err)
		}
		o.Services = append(o.Services, s)
	}
	return o
}

func TestKnown(t *testing.T) {
	o := objects(t)
	if got := fmt.Sprint(o.Known()); got != "{[{[80/TCP] [10.0.0.2] false}] [{10.0.0.240 true} {10.0.0.241 false}] [30080/TCP]}" {
		t.Errorf("got %s", got)
	}
	o.MayServe = false
	if got := fmt.Sprint(o.Known()); got != "{[] [{10.0.0.240 false} {10.0.0.241 false}] [30080/TCP]}" {
		t.Errorf("on a node that is left out, got %s", got)
	}
}

func TestAServiceClosesNoAddressThatTheHostNeeds(t *testing.T) {
	p := Plan{Families: []wellknown.Family{wellknown.IPv4}, LANs: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/24")}, Fixed: own}
	for _, asked := range []string{"192.0.0.42", "10.42.0.1", "10.0.0.255", "10.0.0.2", "10.0.0.240"} {
		p.Floating = append(p.Floating, Floating{Addr: netip.MustParseAddr(asked)})
	}
	if script := p.Rules().String(); !strings.Contains(script, "ip daddr { 10.0.0.240 } meta l4proto { tcp, udp, sctp } reject") {
		t.Errorf("got:\n%s", script)
	}
}

func TestRules(t *testing.T) {
	const (
		everywhere = "ip daddr 0.0.0.0/0 ip daddr set meta l4proto . th dport map { tcp . 80 : 10.0.0.2 }"
		onOwn      = "ip daddr 10.0.0.2/32 ip daddr set"
		loopback   = "ip daddr 127.0.0.1 meta l4proto . th dport { tcp . 30080, tcp . 80 }"
		narrowed   = "th dport { tcp . 30080 } drop"
	)
	web := []wellknown.Port{{Number: 80, Protocol: "TCP"}}
	for name, c := range map[string]struct {
		plan Plan
		want string
	}{
		"all":                       {Plan{Exposure: cluster.Exposure{Scope: cluster.AllAddresses}}, everywhere + loopback},
		"as released":               {Plan{}, onOwn},
		"node":                      {Plan{Exposure: cluster.Exposure{Scope: cluster.NodeAddresses}}, onOwn + narrowed},
		"node, with ipvs":           {Plan{Exposure: cluster.Exposure{Scope: cluster.NodeAddresses}, OnlyNarrows: true}, narrowed},
		"a port of the host's":      {Plan{Exposure: cluster.Exposure{Scope: cluster.AllAddresses}, Needs: web}, ""},
		"one that's on loopback":    {Plan{Exposure: cluster.Exposure{Scope: cluster.AllAddresses}, OnLoopback: web}, everywhere},
		"a range that the host has": {Plan{Exposure: cluster.Exposure{Scope: cluster.InRanges, Ranges: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}}}, loopback + narrowed},
	} {
		c.plan.Known, c.plan.Own, c.plan.Families = objects(t).Known(), own, []wellknown.Family{wellknown.IPv4}
		script := c.plan.Rules().String()
		for _, rule := range []string{everywhere, onOwn, loopback, narrowed} {
			if strings.Contains(script, rule) != strings.Contains(c.want, rule) {
				t.Errorf("%s: is %q wanted in:\n%s", name, rule, script)
			}
		}
	}
	if empty := (Plan{Families: []wellknown.Family{wellknown.IPv4}, Exposure: cluster.Exposure{Scope: cluster.AllAddresses}}).Rules(); len(empty.Chains) != 0 {
		t.Errorf("with no Service, there are rules: %s", empty)
	}
}
