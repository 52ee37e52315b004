package firewall

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"rove/internal/base/wellknown"
)

var (
	pods   = []netip.Prefix{netip.MustParsePrefix("10.42.0.0/16")}
	agent  = Needs{Pods: pods, Devices: []string{"rove0", "rove.vxlan"}, TunnelPorts: []uint16{8472}, ServerPorts: []uint16{6443}}
	server = Needs{APIPort: 6443, Pods: pods, Devices: []string{"rove0", "rove.vxlan"}, TunnelPorts: []uint16{8472}, Members: []netip.Addr{netip.MustParseAddr("10.1.0.2"), netip.MustParseAddr("fd00::2")}}
	beacon = []rule{{hook: input, protocol: "udp", port: 6443}}
)

func equal(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	if diff := cmp.Diff(strings.Join(want, "\n"), strings.Join(got, "\n")); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func v4(lines ...string) table {
	return parseIptables("iptables", wellknown.IPv4, strings.Join(lines, "\n"))
}

func last(script []string) string {
	if len(script) == 0 {
		return ""
	}
	return script[len(script)-1]
}

func TestWhereTheJumpGoesInIptables(t *testing.T) {
	const ssh = "-A INPUT -p tcp -m tcp --dport 22 -j ACCEPT"
	for name, row := range map[string]struct{ listing, want string }{
		"no firewall":       {"-P INPUT ACCEPT\n-A INPUT -s 10.9.0.0/16 -j DROP\n-A INPUT -m conntrack --ctstate INVALID -j DROP", ""},
		"a policy":          {"-P INPUT DROP\n-A INPUT -s 10.9.0.0/16 -j DROP", "-A INPUT -j ROVE-INPUT"},
		"a last rule":       {"-P INPUT ACCEPT\n" + ssh + "\n-A INPUT -m comment --comment \"the -j rest\" -j REJECT --reject-with icmp-host-prohibited", "-I INPUT 2 -j ROVE-INPUT"},
		"one per protocol":  {"-P INPUT DROP\n-A INPUT -p icmp -j DROP\n-A INPUT -p udp -j REJECT\n-A INPUT -p tcp -j REJECT", "-I INPUT 2 -j ROVE-INPUT"},
		"new connections":   {"-P INPUT ACCEPT\n-A INPUT -m state --state INVALID,NEW -j DROP", "-I INPUT 1 -j ROVE-INPUT"},
		"the uplink":        {"-P INPUT ACCEPT\n" + ssh + "\n-A INPUT -i eth0 -j DROP", "-I INPUT 2 -j ROVE-INPUT"},
		"a chain that logs": {"-P INPUT ACCEPT\n-N END\n" + ssh + "\n-A INPUT -j END\n-A END -j LOG\n-A END -j DROP", "-I INPUT 2 -j ROVE-INPUT"},
		"a chain that returns": {
			"-P INPUT ACCEPT\n-N ODD\n-A INPUT -j ODD\n-A ODD -m addrtype --dst-type LOCAL -j RETURN\n-A ODD -j DROP", "",
		},
		"ufw": {"-P INPUT DROP\n-A INPUT -j ufw-before-input\n-A INPUT -j ufw-after-input", "-I INPUT 2 -j ROVE-INPUT"},
	} {
		if got := last(v4(row.listing).edits(beacon)); got != row.want {
			t.Errorf("%s: got %q, want %q", name, got, row.want)
		}
	}
}

func nftInput(policy string, rules ...string) string {
	listing := "table inet filter { # handle 1\n\tchain input { # handle 1\n\t\ttype filter hook input priority filter; policy " + policy + ";\n"
	for i, r := range rules {
		listing += "\t\t" + r + " # handle " + string(rune('2'+i)) + "\n"
	}
	return listing + "\t}\n}\n"
}

func TestWhereTheJumpGoesInNftables(t *testing.T) {
	const atEnd, beforeSecond = "add rule inet filter input jump rove-input", "insert rule inet filter input position 3 jump rove-input"
	for _, row := range []struct{ listing, want string }{
		{nftInput("accept"), ""},
		{nftInput("accept", "ct state invalid drop", "ip saddr @banned drop", "limit rate over 10/second drop"), ""},
		{nftInput("drop", "ct state vmap { invalid : drop, established : accept }", `tcp dport 22 accept comment "or drop"`), atEnd},
		{nftInput("accept", "tcp dport 22 accept", `log prefix "no accept " counter packets 3 bytes 180 drop`), beforeSecond},
		{nftInput("drop", "tcp dport 22 accept", "meta pkttype host limit rate 5/second burst 5 packets counter packets 0 bytes 0 reject with icmpx admin-prohibited"), beforeSecond},
		{nftInput("accept", "tcp dport 22 accept", `iifname { "eth0", "wlan0" } reject`), beforeSecond},
		{strings.Replace(nftInput("drop"), "\tchain", "\tflags dormant\n\n\tchain", 1), ""},
		{strings.Replace(nftInput("drop"), "chain input", "chain a;b", 1), ""},
	} {
		if got := last(parseNftables(row.listing)[0].edits(beacon)); got != row.want {
			t.Errorf("got %q, want %q, for:\n%s", got, row.want, row.listing)
		}
	}
}

func TestEditsChangeOnlyWhatDiffers(t *testing.T) {
	script := v4("-P INPUT DROP").edits(beacon)
	own := "-N ROVE-INPUT\n" + strings.Join(script[1:len(script)-1], "\n")
	const jump = "-A INPUT -j ROVE-INPUT"
	equal(t, "in place", v4("-P INPUT DROP", jump, own).edits(beacon))
	equal(t, "during a reload", v4("-P INPUT ACCEPT", jump, own).edits(beacon))
	equal(t, "flushed", v4("-P INPUT DROP", "-N ROVE-INPUT").edits(beacon), script...)
	equal(t, "behind a new catch-all", v4("-P INPUT DROP", "-A INPUT -j DROP", jump, own).edits(beacon), "-D INPUT -j ROVE-INPUT", "-I INPUT 1 -j ROVE-INPUT")
	const ban = "-A INPUT -s 10.9.0.0/16 -j DROP"
	equal(t, "ahead of a new ban", v4("-P INPUT DROP", jump, ban, own).edits(beacon), jump, "-D INPUT -j ROVE-INPUT")
	equal(t, "and of a catch-all", v4("-P INPUT DROP", jump, ban, "-A INPUT -j DROP", own).edits(beacon), "-I INPUT 3 -j ROVE-INPUT", "-D INPUT -j ROVE-INPUT")
	equal(t, "behind a ban", v4("-P INPUT DROP", ban, jump, "-A INPUT -s 10.8.0.0/16 -j ACCEPT", own).edits(beacon))
	equal(t, "removal", v4("-P INPUT DROP", "-A INPUT -p udp -m udp --dport 6443 -j ACCEPT", jump, own).edits(nil), "-D INPUT -j ROVE-INPUT", "-F ROVE-INPUT", "-X ROVE-INPUT")
	if other := v4("-P INPUT DROP", jump, own).edits(server.api()); len(other) != 3 || other[0] != ":ROVE-INPUT - [0:0]" {
		t.Errorf("other rules: %q", other)
	}
}

func TestTheFirstReleasesRules(t *testing.T) {
	const from, to = "FORWARD -s 10.42.0.0/16 -j ACCEPT", "FORWARD -d 10.42.0.0/16 -j ACCEPT"
	equal(t, "rove's", v4("-P FORWARD DROP", "-A "+from, "-A "+to).unlinkFormer(pods), "-D "+from, "-D "+to)
	equal(t, "inserted by hand", v4("-P FORWARD DROP", "-A "+to, "-A "+from).unlinkFormer(pods))
	equal(t, "one alone", v4("-P FORWARD DROP", "-A "+to).unlinkFormer(pods))
}

func TestWhatATableGets(t *testing.T) {
	const fromPods = "ROVE-FORWARD: -i rove0 -j ACCEPT\nROVE-FORWARD: -i rove.vxlan -j ACCEPT\nROVE-FORWARD: -d 10.42.0.0/16 -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT"
	const fromMembers = "ROVE-INPUT: -s 10.1.0.2 -p tcp --dport 6443 -j ACCEPT"

	_, docker := v4("-P INPUT ACCEPT", "-P FORWARD DROP").plan(goal{Needs: server}, ufwSettings{})
	equal(t, "Docker", docker.Added, fromPods, "ROVE-FORWARD: -d 10.42.0.0/16 -j ACCEPT")
	equal(t, "Docker's commands", append(docker.OpenAPI, docker.OpenLoadBalancers...))

	denying := v4("-P INPUT DROP", "-P FORWARD DROP", "-N ufw-before-input")
	_, policy := denying.plan(goal{Needs: server}, ufwSettings{})
	equal(t, "a policy", policy.Added,
		"ROVE-INPUT: -i lo -j ACCEPT", "ROVE-INPUT: -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT", "ROVE-INPUT: -p udp --dport 6443 -j ACCEPT",
		"ROVE-INPUT: -i rove0 -j ACCEPT", "ROVE-INPUT: -i rove.vxlan -j ACCEPT", "ROVE-INPUT: -p udp --dport 8472 -j ACCEPT", fromMembers, fromPods)
	equal(t, "a policy's commands", append(policy.OpenAPI, policy.OpenLoadBalancers...),
		"iptables -I INPUT -p tcp --dport 6443 -j ACCEPT", "iptables -I FORWARD -d 10.42.0.0/16 -m conntrack --ctstate DNAT -j ACCEPT")

	_, underUFW := denying.plan(goal{Needs: server}, ufwSettings{enabled: true})
	equal(t, "ufw", underUFW.Added, fromMembers)

	rules, manual := denying.plan(goal{server, true}, ufwSettings{})
	if len(rules) > 0 || len(manual.Added) > 0 || len(manual.Needed) != len(policy.Added) {
		t.Errorf("manual: %v, %+v", rules, manual)
	}
}

func TestNoMembersMeansNobody(t *testing.T) {
	for _, r := range (Needs{APIPort: 6443, Pods: pods, Devices: []string{"rove0"}, Routed: true}).rules() {
		if r.hook == input && r.protocol == "tcp" || r.hook == forward && r.to.IsValid() && !r.replies {
			t.Errorf("open to anyone: %+v", r)
		}
	}
}

func FuzzListings(f *testing.F) {
	f.Add("-P INPUT DROP\n-N A\n-A INPUT -j A\n-A A -j ROVE-INPUT\n-N ROVE-INPUT")
	f.Add(nftInput("drop", "jump rove-input", "counter reject"))
	f.Fuzz(func(t *testing.T, listing string) {
		v4(listing).uninstall(input)
		for _, table := range parseNftables(listing) {
			for _, line := range append(table.edits(server.rules()), table.edits(nil)...) {
				if strings.ContainsAny(line, ";\n#'$") {
					t.Errorf("more than one command: %q", line)
				}
			}
		}
	})
}
