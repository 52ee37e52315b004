package firewall

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"time"

	"rove/internal/base/hostcmd"
	"rove/internal/base/observe"
	"rove/internal/base/wellknown"
)

// tables is every firewall that is written directly in iptables or nftables.
type tables struct {
	// ufw is what they show of ufw, which works through iptables.
	ufw observe.Value[ufwState]
}

func (f *tables) keep(ctx context.Context, g goal) (reports []Report, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	found, err := survey(ctx)
	settings := readUFWSettings(ufwRoot)
	var state ufwState
	for _, t := range found {
		rules, report := t.plan(g, settings)
		if t.isUFWs(settings) {
			state.running = true
			state.closesLoadBalancers = state.closesLoadBalancers || t.closesLoadBalancers()
		}
		failure := t.run(ctx, t.edits(rules))
		if failure == nil && len(report.Added)+len(report.Needed) > 0 {
			reports = append(reports, report)
		}
		err = errors.Join(err, failure)
	}
	f.ufw.Set(state)
	return reports, err
}

// plan returns the rules that rove keeps in the table, and what there is to say of it.
func (t table) plan(g goal, ufw ufwSettings) (rules []rule, report Report) {
	_, isIptables := t.dialect.(iptables)
	report.Name = t.name
	switch {
	case t.chain("INPUT_ZONES") != nil: // firewalld's, with its iptables backend
		return nil, report
	case isIptables && ufw.enabled && !ufw.ipv6 && t.families[0] == wellknown.IPv6: // ufw has shut IPv6 off
		return nil, report
	case t.isUFWs(ufw):
		// A move cannot wait for ufw's command, and must leave no address in its files.
		rules = where(g.wanted(), func(r rule) bool { return r.members })
		report.Added = t.listing(rules)
		return rules, report
	}
	// Docker drops forwarded packets on a host whose owner has asked for no firewall.
	var open []rule
	if isIptables && t.denies(forward) && !t.denies(input) {
		open = toPods(g.Pods)
	} else if t.closesLoadBalancers() {
		report.OpenLoadBalancers = t.commands(g.loadBalancers())
	}
	report.OpenAPI = t.commands(g.api())
	if g.manual {
		report.Needed = t.commands(append(g.rulesByHand(), open...))
		return nil, report
	}
	rules = append(g.rules(), open...)
	report.Added = t.listing(rules)
	return rules, report
}

func toPods(ranges []netip.Prefix) (rules []rule) {
	for _, pods := range ranges {
		rules = append(rules, rule{hook: forward, to: pods})
	}
	return rules
}

// closesLoadBalancers is false where kube-proxy, in its iptables mode, accepts their traffic itself.
func (t table) closesLoadBalancers() bool { return t.denies(forward) && t.chain("KUBE-FORWARD") == nil }

func (t table) isUFWs(s ufwSettings) bool {
	return s.enabled && (t.chain("ufw-before-input") != nil || t.chain("ufw6-before-input") != nil)
}

func (t table) run(ctx context.Context, script []string) error {
	if len(script) == 0 {
		return nil
	}
	text, command := t.program(script)
	_, err := hostcmd.Feed(ctx, text, command[0], command[1:]...)
	return err
}

// removeFormerRules takes away what the first release put in iptables' own FORWARD chain.
func removeFormerRules(ctx context.Context, pods []netip.Prefix) error {
	found, err := survey(ctx)
	for _, t := range found {
		err = errors.Join(err, t.run(ctx, t.unlinkFormer(pods)))
	}
	return err
}

// unlinkFormer knows those rules by their order. The commands that status prints leave them the other way round.
func (t table) unlinkFormer(ranges []netip.Prefix) (script []string) {
	c := t.chain("FORWARD")
	if c == nil {
		return nil
	}
	for _, pods := range ranges {
		from := slices.IndexFunc(c.entries, func(e entry) bool { return e.text == "-s "+pods.String()+" -j ACCEPT" })
		to := slices.IndexFunc(c.entries, func(e entry) bool { return e.text == "-d "+pods.String()+" -j ACCEPT" })
		if from >= 0 && to == from+1 {
			script = append(script, t.unlink(c.name, c.entries[from]), t.unlink(c.name, c.entries[to]))
		}
	}
	return script
}

// survey reads the tables that filter. After a failure it still returns those that it could read.
func survey(ctx context.Context) (found []table, err error) {
	var outlines []table
	if installed("nft") {
		var listing string
		listing, err = hostcmd.Run(ctx, "nft", "list", "chains")
		outlines = parseNftables(listing)
	}
	// Rules that nft wrote into iptables' own chains would keep iptables from reading them.
	leftToIptables := map[dialect]bool{}
	for _, family := range families {
		filter := nftables(family.Nft() + " filter")
		variants := []variant{legacy}
		if !installed("nft") || slices.ContainsFunc(outlines, func(t table) bool { return t.dialect == filter }) {
			variants = append(variants, viaNftables)
		}
		for _, v := range variants {
			program, listing, failure := v.list(ctx, family)
			err = errors.Join(err, failure)
			if listing != "" {
				found = append(found, parseIptables(program, family, listing))
			}
			leftToIptables[filter] = v == viaNftables && program != ""
		}
	}
	for _, outline := range outlines {
		t, failure := outline.read(ctx, leftToIptables[outline.dialect])
		err = errors.Join(err, failure)
		found = append(found, t...)
	}
	return found, err
}

// read returns an nftables table in full, if that is a firewall which no other program speaks for.
func (t table) read(ctx context.Context, sharedWithIptables bool) ([]table, error) {
	family, name, _ := strings.Cut(string(t.dialect.(nftables)), " ")
	filters := func(c *chain) bool { return c.hook != "" && (!sharedWithIptables || iptablesHooks[c.name] == "") }
	if isNoFirewall(name) || strings.HasPrefix(name, "firewalld") || !slices.ContainsFunc(t.chains, filters) {
		return nil, nil
	}
	listing, err := hostcmd.Run(ctx, "nft", "--handle", "--terse", "list", "table", family, name)
	full := parseNftables(listing)
	for i := range full {
		full[i].chains = slices.DeleteFunc(full[i].chains, func(c *chain) bool { return c.hook != "" && !filters(c) })
	}
	return full, err
}
