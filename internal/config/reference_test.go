package config

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write the reference page")

const referencePage = "../../docs/reference.md"

func reference() string {
	var page strings.Builder
	page.WriteString("# Every setting\n\nWritten from the table of settings by `make reference`. [Settings](settings.md) has the rules.\n" +
		"*Cluster* marks a server's setting that all nodes share.\n")
	sorted := slices.SortedFunc(slices.Values(Table), func(a, b Setting) int { return cmp.Compare(a.Name, b.Name) })
	for class, title := range []string{
		Honoured: "Supported\n\n| setting | applies to | meaning |",
		NoEffect: "Accepted, no effect\n\nrove accepts these, and does nothing with them. The same goes for `cluster-init` together with a datastore.\n\n| setting | applies to | because |",
		Refused:  "Refused\n\nA boolean among these is accepted if it is `false`. The backends `wireguard` and `ipsec`, which k3s has dropped, are refused too.\n\n| setting | applies to | instead |",
	} {
		fmt.Fprintf(&page, "\n## %s\n|---|---|---|\n", title)
		for _, s := range sorted {
			if s.Class == Class(class) {
				page.WriteString(referenceRow(s))
			}
		}
	}
	return page.String()
}

func referenceRow(s Setting) string {
	names, scope, help := "`"+strings.TrimSpace(s.Name+" "+s.Placeholder)+"`", "both", s.Help
	if s.Shape == Hidden {
		names += ", `" + s.Name + fileSuffix + "`"
	}
	for _, other := range []string{strings.TrimSuffix("-"+s.Short, "-"), s.Alias, s.K3s} {
		if other != "" {
			names += ", `" + other + "`"
		}
	}
	if s.ClusterWide {
		scope = "cluster"
	} else if s.ServerOnly {
		scope = "servers"
	}
	if s.Default != "" {
		help += " (default: `" + s.Default + "`)"
	}
	escape := strings.NewReplacer("|", `\|`).Replace
	return fmt.Sprintf("| %s | %s | %s |\n", escape(names), scope, escape(help))
}

func TestReferenceIsCurrent(t *testing.T) {
	if *update {
		if err := os.WriteFile(referencePage, []byte(reference()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if page, err := os.ReadFile(referencePage); string(page) != reference() {
		t.Errorf("%s is out of date (%v): run make reference", referencePage, err)
	}
}
