// Package nft describes nftables tables as values, and puts each in place in one transaction.
package nft

import (
	"context"
	"fmt"

	"sigs.k8s.io/knftables"

	"rove/internal/base/hostcmd"
)

// Table is a table of the inet family. With no chains it stands for its own absence.
type Table struct {
	Name   string
	Sets   []Set
	Chains []*Chain
}

// Chain is a list of rules.
type Chain struct {
	knftables.Chain
	Rules []string
}

// NewChain returns a chain that rules jump to.
func NewChain(name string) *Chain { return &Chain{Chain: knftables.Chain{Name: name}} }

// Hook returns a chain that the kernel calls, named for its hook.
func Hook(kind knftables.BaseChainType, hook knftables.BaseChainHook, priority knftables.BaseChainPriority) *Chain {
	return &Chain{Chain: knftables.Chain{Name: string(hook), Type: &kind, Hook: &hook, Priority: &priority}}
}

// Filter returns the filtering chain of a hook.
func Filter(hook knftables.BaseChainHook) *Chain {
	return Hook(knftables.FilterType, hook, knftables.FilterPriority)
}

// Add appends a rule. Nothing is quoted, so its arguments must be addresses, numbers or rove's own words.
func (c *Chain) Add(format string, args ...any) {
	c.Rules = append(c.Rules, fmt.Sprintf(format, args...))
}

// replace adds to tx what replaces the table, whether or not it exists.
func (t Table) replace(tx *knftables.Transaction) {
	table := &knftables.Table{}
	tx.Add(table)
	tx.Delete(table)
	if len(t.Chains) == 0 {
		return
	}
	tx.Add(table)
	for _, set := range t.Sets {
		set.add(tx)
	}
	for _, chain := range t.Chains {
		tx.Add(&chain.Chain)
	}
	for _, chain := range t.Chains {
		for _, rule := range chain.Rules {
			tx.Add(&knftables.Rule{Chain: chain.Name, Rule: rule})
		}
	}
}

// script returns the transaction as nft reads it.
//
// knftables.New refuses an nft before 1.0.1, which is what hosts with a kernel too old for kube-proxy's nftables mode
// have. So knftables' in-memory implementation checks and writes the transaction, and Apply runs it.
func (t Table) script(ctx context.Context) (string, error) {
	model := knftables.NewFake(knftables.InetFamily, t.Name)
	tx := model.NewTransaction()
	t.replace(tx)
	return tx.String(), model.Check(ctx, tx)
}

// String is the script that replaces the table.
func (t Table) String() string {
	script, _ := t.script(context.Background()) // a fault shows in the script, as a comment
	return script
}

// Apply replaces the kernel's table.
func (t Table) Apply(ctx context.Context) error {
	script, err := t.script(ctx)
	if err != nil {
		return fmt.Errorf("the nftables table %s: %w", t.Name, err)
	}
	_, err = hostcmd.Feed(ctx, script, "nft", "-f", "-")
	return err
}
