package podnet

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// fakeIptables puts on the PATH only a program that lists with this command, and notes what it is asked to change.
func fakeIptables(t *testing.T, program, list string) (changes func() string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), program)
	script := fmt.Sprintf(`#!/bin/sh
case "$*" in
--version) echo "iptables v1.8.9 (legacy)" ;;
*-S*) %s ;;
*) echo "$3 $5 $6" >>"$0.log" ;;
esac
`, list)
	if err := os.WriteFile(path, []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", filepath.Dir(path))
	return func() string {
		text, _ := os.ReadFile(path + ".log")
		return strings.Join(strings.Fields(string(text)), " ")
	}
}

func TestForwardRules(t *testing.T) {
	const drop, accept = "echo -P FORWARD DROP;", "echo -P FORWARD ACCEPT;"
	const from, to = "echo -A FORWARD -s 10.42.0.0/16 -j ACCEPT;", "echo -A FORWARD -d 10.42.0.0/16 -j ACCEPT;"
	for _, row := range []struct {
		name, program, pods, list string
		added, removed            string
		fails                     bool
	}{
		{name: "nothing is dropped", program: "iptables", pods: "10.42.0.0/16", list: accept},
		{name: "Docker", program: "iptables", pods: "10.42.0.0/16", list: drop, added: "-A -s 10.42.0.0/16 -A -d 10.42.0.0/16"},
		{name: "half done", program: "iptables", pods: "10.42.0.0/16", list: drop + from, added: "-A -d 10.42.0.0/16", removed: "-D -s 10.42.0.0/16"},
		{name: "Docker has gone", program: "iptables", pods: "10.42.0.0/16", list: accept + from + to, removed: "-D -s 10.42.0.0/16 -D -d 10.42.0.0/16"},
		{name: "another range's rules", program: "iptables", pods: "10.52.0.0/16", list: accept + from + to},
		{name: "IPv6", program: "ip6tables", pods: "fd00::/56", list: drop, added: "-A -s fd00::/56 -A -d fd00::/56"},
		{name: "no iptables", program: "ip6tables", pods: "10.42.0.0/16", list: drop},
		{name: "no support in the kernel", program: "iptables", pods: "10.42.0.0/16", list: "exit 3"},
		{name: "busy", program: "iptables", pods: "10.42.0.0/16", list: "echo Another app is currently holding the xtables lock >&2; exit 4", fails: true},
	} {
		t.Run(row.name, func(t *testing.T) {
			check := func(change func(netip.Prefix) error, want string) {
				t.Helper()
				changes := fakeIptables(t, row.program, strings.TrimSuffix(row.list, ";"))
				if err := change(netip.MustParsePrefix(row.pods)); (err != nil) != row.fails || changes() != want {
					t.Errorf("got %q, want %q: %v", changes(), want, err)
				}
			}
			check(passForwardPolicy, row.added)
			check(removeForwardRules, row.removed)
		})
	}
}
