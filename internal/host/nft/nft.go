// Package nft writes nftables tables, and puts each in place in one step.
package nft

import (
	"context"
	"fmt"
	"strings"

	"rove/internal/base/hostcmd"
)

// Table is a table of the inet family. With no chains it stands for its own absence.
type Table struct {
	Name   string
	Chains []*Chain
}

// Chain is a list of rules.
type Chain struct {
	Name  string
	Rules []string
}

// Hook returns a chain that the kernel calls, named for its hook.
func Hook(kind, hook, priority string) *Chain {
	return &Chain{hook, []string{fmt.Sprintf("type %s hook %s priority %s", kind, hook, priority)}}
}

// Add appends a rule. Nothing is quoted, so its arguments must be addresses, numbers or rove's own words.
func (c *Chain) Add(format string, args ...any) {
	c.Rules = append(c.Rules, fmt.Sprintf(format, args...))
}

// String is the script that replaces the table.
func (t Table) String() string {
	var script strings.Builder
	fmt.Fprintf(&script, "table inet %s\ndelete table inet %[1]s\n", t.Name)
	if len(t.Chains) == 0 {
		return script.String()
	}
	fmt.Fprintf(&script, "table inet %s {\n", t.Name)
	for _, chain := range t.Chains {
		fmt.Fprintf(&script, "\tchain %s {\n\t\t%s\n\t}\n", chain.Name, strings.Join(chain.Rules, "\n\t\t"))
	}
	return script.String() + "}\n"
}

// Apply replaces the kernel's table.
func (t Table) Apply(ctx context.Context) error {
	_, err := hostcmd.Feed(ctx, t.String(), "nft", "-f", "-")
	return err
}
