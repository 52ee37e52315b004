package nft

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/knftables"
)

// recordNft puts on the PATH an nft that only notes its arguments and its input.
func recordNft(t *testing.T) (calls func() string) {
	t.Helper()
	dir := t.TempDir()
	const script = "#!/bin/sh\n{ echo \"nft $*\"; while read -r line; do echo \"$line\"; done; } >>\"$0.log\"\n"
	if err := os.WriteFile(filepath.Join(dir, "nft"), []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir)
	return func() string {
		text, _ := os.ReadFile(filepath.Join(dir, "nft.log"))
		return string(text)
	}
}

func TestTableIsReplacedInOneRun(t *testing.T) {
	calls := recordNft(t)
	hook := Hook(knftables.NATType, knftables.PostroutingHook, knftables.SNATPriority+"+1")
	hook.Add("jump %s", "later")
	if err := (Table{Name: "t", Chains: []*Chain{hook, NewChain("later")}}).Apply(t.Context()); err != nil {
		t.Fatal(err)
	}
	const want = `nft -f -
add table inet t
delete table inet t
add table inet t
add chain inet t postrouting { type nat hook postrouting priority 101 ; }
add chain inet t later
add rule inet t postrouting jump later
`
	if got := calls(); got != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestEmptyTableIsDeleted(t *testing.T) {
	if got := (Table{Name: "t"}).String(); got != "add table inet t\ndelete table inet t\n" {
		t.Errorf("got:\n%s", got)
	}
}

func TestNoPartOfAFaultyTableIsApplied(t *testing.T) {
	calls := recordNft(t)
	for rule, want := range map[string]string{"": "no rule specified", "goto nowhere": "no such chain"} {
		chain := Filter(knftables.InputHook)
		chain.Rules = []string{"accept", rule, "drop"}
		if err := (Table{Name: "t", Chains: []*Chain{chain}}).Apply(t.Context()); !strings.Contains(fmt.Sprint(err), want) || calls() != "" {
			t.Errorf("%q: got %v after %q", rule, err, calls())
		}
	}
}
