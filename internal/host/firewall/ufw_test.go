package firewall

import (
	"path/filepath"
	"testing"

	"rove/internal/base/fsutil"
)

func ufwWith(t *testing.T, defaults, v4, v6 string) ufw {
	t.Helper()
	root := t.TempDir()
	for name, text := range map[string]string{"default/ufw": defaults, "ufw/user.rules": v4, "ufw/user6.rules": v6} {
		path := filepath.Join(root, name)
		if err := fsutil.MakeDir(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := fsutil.Write(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return ufw{root: root}
}

func TestUFWCommands(t *testing.T) {
	changes := func(f ufw, n Needs) []string { return f.changes(ufwRules(n.rules(), readUFWSettings(f.root))) }
	equal(t, "an agent", changes(ufwWith(t, "IPV6=yes", "", ""), agent),
		"allow 6443/udp", "allow in on rove0", "allow in on rove.vxlan", "route allow in on rove0", "route allow in on rove.vxlan", "allow 8472/udp")
	equal(t, "no way out", changes(ufwWith(t, "IPV6=yes\nDEFAULT_OUTPUT_POLICY=\"DROP\"", "", ""), Needs{ServerPorts: []uint16{443}}),
		"allow 6443/udp", "allow out 6443/udp", "allow out 443/tcp")
	equal(t, "another CNI, and no IPv6", changes(ufwWith(t, "IPV6=no", "", ""), Needs{Pods: pods, Routed: true}),
		"allow proto udp from 0.0.0.0/0 to 0.0.0.0/0 port 6443", "allow from 10.42.0.0/16 to 0.0.0.0/0", "route allow from 10.42.0.0/16 to 0.0.0.0/0")
}

const (
	theirs4 = "### tuple ### deny udp 6443 0.0.0.0/0 any 0.0.0.0/0 in\n### tuple ### allow tcp 22 0.0.0.0/0 any 0.0.0.0/0 OpenSSH - in comment=726f7665\n"
	ours4   = "### tuple ### route:allow any any 0.0.0.0/0 any 0.0.0.0/0 in_rove0 comment=726f7665\n"
	ours6   = "### tuple ### route:allow any any ::/0 any ::/0 in_rove0 comment=726f7665\n"
)

func TestUFWKeepsTheAdministratorsRules(t *testing.T) {
	f := ufwWith(t, "IPV6=yes", theirs4+ours4, ours6)
	equal(t, "adding", f.changes(ufwRules(beacon, ufwSettings{ipv6: true})), "allow proto udp from ::/0 to ::/0 port 6443", "route delete allow in on rove0")
	equal(t, "removing", f.changes(nil), "route delete allow in on rove0")
}

func TestHostReachesTheNodeLocalAddress(t *testing.T) {
	const added = "### tuple ### allow any any 192.0.0.42 any 0.0.0.0/0 out comment=726f7665\n"
	want := ufwRules(where(agent.rules(), func(r rule) bool { return r.to.IsSingleIP() }), ufwSettings{deniesOutput: true})
	equal(t, "adding", ufwWith(t, "", "", "").changes(want), "allow out to 192.0.0.42")
	equal(t, "in place", ufwWith(t, "", added, "").changes(want))
}

func FuzzUFW(f *testing.F) {
	f.Add(theirs4 + ours4)
	f.Fuzz(func(t *testing.T, text string) {
		ours, _ := parseUFW(text)
		if commands := ufwCommands("delete", ours); len(commands) > len(ours) {
			t.Errorf("%q for %v", commands, ours)
		}
	})
}
