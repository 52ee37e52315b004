package firewall

import (
	"testing"
)

func TestFirewalldRules(t *testing.T) {
	ports, bindings := toFirewalld(server.rules())
	equal(t, "rich rules", richRules(ports),
		`rule priority="6443" port port="6443" protocol="udp" accept`,
		`rule priority="6443" port port="8472" protocol="udp" accept`,
		`rule priority="6443" family="ipv4" source address="10.1.0.2" port port="6443" protocol="tcp" accept`,
		`rule priority="6443" family="ipv6" source address="fd00::2" port port="6443" protocol="tcp" accept`)
	equal(t, "bindings", each(bindings, binding.option), "--add-interface=rove0", "--add-interface=rove.vxlan")

	ports, bindings = toFirewalld(Needs{APIPort: 443, Pods: pods, Routed: true}.rulesByHand())
	equal(t, "by hand", firewallCommands([]string{"public"}, ports, bindings),
		"firewall-cmd --zone=public --add-port=6443/udp --add-port=443/tcp", "firewall-cmd --permanent --zone=public --add-port=6443/udp --add-port=443/tcp",
		"firewall-cmd --zone=trusted --add-source=10.42.0.0/16", "firewall-cmd --permanent --zone=trusted --add-source=10.42.0.0/16")
}

func TestOnlyRovesRichRulesAreRemoved(t *testing.T) {
	ports, _ := toFirewalld(server.rules())
	for _, rich := range richRules(ports) {
		if !ownRichRule.MatchString(rich) {
			t.Errorf("would stay: %s", rich)
		}
	}
	for _, rest := range []string{`port port="6443" protocol="tcp" drop`, `family="ipv4" source address="10.1.0.0/24" port port="6443" protocol="tcp" accept`} {
		if ownRichRule.MatchString(richMark + rest) {
			t.Errorf("would be removed: %s", rest)
		}
	}
}

func TestBannedSourcesStayBanned(t *testing.T) {
	active := map[string]map[string][]string{
		"drop": {"sources": {"10.9.0.0/16"}}, "block": {"interfaces": {"eth1"}}, "home": {"sources": {"10.1.0.0/24"}}, trusted: {"interfaces": {"rove0"}},
	}
	equal(t, "zones", exposedZones("public", active), "block", "home", "public")
}
