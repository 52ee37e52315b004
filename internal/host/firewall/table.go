package firewall

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"rove/internal/base/wellknown"
)

// table is a table of iptables or nftables, as far as rove has to understand it. An accept in one table does not
// overrule a drop in another, so each that denies by default gets a chain of rove's for each hook, and a jump to it.
type table struct {
	dialect
	// name is what status calls it.
	name     string
	families []wellknown.Family
	chains   []*chain
}

type chain struct {
	name string
	// hook is empty for a chain that only rules lead to.
	hook hook
	// drops is its policy.
	drops   bool
	entries []entry
}

// entry is a rule that a table has.
type entry struct {
	text string
	// place is its number, or its handle.
	place   string
	scope   scope
	verdict verdict
	// target is the chain that it jumps to, if any.
	target string
}

// scope is how many of the new connections an entry matches.
type scope int

const (
	some scope = iota
	allOfDevice
	all
)

type verdict int

const (
	goesOn verdict = iota
	accepts
	denies
	returns
)

// dialect writes the commands of iptables or nftables.
type dialect interface {
	// own names rove's chain for a hook.
	own(hook) string
	// accept writes a rule, without its chain.
	accept(rule) string
	// byHand is the shell command that puts a rule first in a chain.
	byHand(chain string, r rule) string

	// The rest are lines of a script, which program runs as one transaction.

	// fill creates or empties a chain, and gives it these rules and a last one that only carries the label.
	fill(chain string, rules []string, label string) []string
	discard(chain string) []string
	// link adds a jump before the entry at a place or, with none, at the end.
	link(from, place, to string) string
	unlink(from string, e entry) string
	program(script []string) (input string, command []string)
}

func (t table) chain(name string) *chain {
	if i := slices.IndexFunc(t.chains, func(c *chain) bool { return c.name == name }); i >= 0 {
		return t.chains[i]
	}
	return nil
}

// maxDepth is how many jumps the kernel follows.
const maxDepth = 16

// catchAll returns the index of the entry that denies whatever those before it have not accepted, or -1.
func (t table) catchAll(c *chain, h hook, depth int) int {
	for i, e := range c.entries {
		// Forwarding from or to one device is denied on purpose, as Docker does for its bridges.
		wide := e.scope == all || e.scope == allOfDevice && h == input
		next := t.chain(e.target)
		switch {
		case e.verdict == returns && depth > 0, e.verdict == accepts && e.scope == all:
			return -1
		case wide && e.verdict == denies, wide && next != nil && depth < maxDepth && t.catchAll(next, h, depth+1) >= 0:
			return i
		}
	}
	return -1
}

// denying returns the chains of a hook that deny by default.
func (t table) denying(h hook) []*chain {
	return slices.DeleteFunc(slices.Clone(t.chains), func(c *chain) bool { return c.hook != h || !c.drops && t.catchAll(c, h, 0) < 0 })
}

func (t table) denies(h hook) bool { return len(t.denying(h)) > 0 }

// lastChance is the index before which rove's jump has to be. It is as late as can be, so that whatever the
// administrator has denied by name stays denied.
func (t table) lastChance(c *chain) int {
	catchAll := t.catchAll(c, c.hook, 0)
	for i, e := range c.entries {
		if i == catchAll || ufwEnding.MatchString(e.target) {
			return i
		}
	}
	return len(c.entries)
}

// relevant returns the rules of a hook that can match in this table.
func (t table) relevant(rules []rule, h hook) []rule {
	return where(rules, func(r rule) bool { return r.hook == h && slices.ContainsFunc(t.families, r.appliesTo) })
}

// edits returns the script after which the table accepts these rules, and has no others of rove's.
func (t table) edits(rules []rule) (script []string) {
	for _, h := range hooks {
		if lines := each(t.relevant(rules, h), t.accept); len(lines) > 0 {
			script = append(script, t.install(h, lines)...)
		} else {
			script = append(script, t.uninstall(h)...)
		}
	}
	return script
}

// install leaves a jump in a chain that has ceased to deny, since a firewall that reloads does that for a moment.
func (t table) install(h hook, lines []string) (script []string) {
	name := t.own(h)
	own := t.chain(name)
	denying := t.denying(h)
	if own == nil && len(denying) == 0 {
		return nil
	}
	// Rules are not listed as they were written, so the label tells whether they are current.
	digest := sha256.Sum256([]byte(strings.Join(lines, "\n")))
	label := fmt.Sprintf("rove-%x", digest[:6])
	if own == nil || len(own.entries) <= len(lines) || !strings.Contains(own.entries[len(own.entries)-1].text, label) {
		script = t.fill(name, lines, label)
	}
	for _, c := range denying {
		script = append(script, t.enter(c, name)...)
	}
	return script
}

// enter adds the jump to rove's chain, or moves one that is never reached or that overrules a later denial.
func (t table) enter(c *chain, own string) []string {
	last := t.lastChance(c)
	before, after := c.entries[:last], c.entries[last:]
	jump := slices.IndexFunc(before, func(e entry) bool { return e.target == own })
	if jump >= 0 && !slices.ContainsFunc(before[jump:], func(e entry) bool { return e.verdict == denies }) {
		return nil
	}
	place := ""
	if len(after) > 0 {
		place = after[0].place
	}
	// iptables deletes the first jump that it finds, and a deletion changes the places after it.
	return slices.Concat(t.unlinkAll(c.name, after, own), []string{t.link(c.name, place, own)}, t.unlinkAll(c.name, before, own))
}

func (t table) uninstall(h hook) (script []string) {
	name := t.own(h)
	if t.chain(name) == nil {
		return nil
	}
	for _, c := range t.chains {
		script = append(script, t.unlinkAll(c.name, c.entries, name)...)
	}
	return append(script, t.discard(name)...)
}

func (t table) unlinkAll(from string, entries []entry, target string) (script []string) {
	for _, e := range entries {
		if e.target == target {
			script = append(script, t.unlink(from, e))
		}
	}
	return script
}

// listing writes the rules that the table gets, each after the name of its chain.
func (t table) listing(rules []rule) (lines []string) {
	for _, h := range hooks {
		if t.denies(h) {
			lines = append(lines, each(t.relevant(rules, h), func(r rule) string { return t.own(h) + ": " + t.accept(r) })...)
		}
	}
	return lines
}

// commands returns the shell commands that add these rules wherever they are needed.
func (t table) commands(rules []rule) (lines []string) {
	for _, h := range hooks {
		for _, c := range t.denying(h) {
			lines = append(lines, each(t.relevant(rules, h), func(r rule) string { return t.byHand(c.name, r) })...)
		}
	}
	return lines
}
