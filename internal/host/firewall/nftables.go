package firewall

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"rove/internal/base/wellknown"
)

// nftables is the dialect of one table, which it names by family and name.
type nftables string

func (nftables) own(h hook) string { return "rove-" + string(h) }

func (nftables) accept(r rule) string {
	var words []string
	family, _ := r.family()
	if len(r.from) > 0 {
		words = append(words, family.Nft(), "saddr {", strings.Join(each(r.from, source), ", "), "}")
	}
	if r.to.IsValid() {
		words = append(words, family.Nft(), "daddr", r.to.String())
	}
	if r.device != "" {
		words = append(words, map[hook]string{input: "iifname", forward: "iifname", output: "oifname"}[r.hook], `"`+r.device+`"`)
	}
	if r.port != 0 {
		words = append(words, r.protocol, "dport", fmt.Sprint(r.port))
	}
	if r.replies {
		words = append(words, "ct state established,related")
	}
	if r.translated {
		words = append(words, "ct status dnat")
	}
	return strings.Join(append(words, "accept"), " ")
}

func (n nftables) byHand(chain string, r rule) string {
	return fmt.Sprintf("nft 'insert rule %s %s %s'", n, chain, n.accept(r))
}

func (n nftables) fill(chain string, rules []string, label string) []string {
	script := []string{n.command("add chain", chain), n.command("flush chain", chain)}
	for _, r := range rules {
		script = append(script, n.command("add rule", chain, r))
	}
	return append(script, n.command("add rule", chain, `return comment "`+label+`"`))
}

func (n nftables) discard(chain string) []string {
	return []string{n.command("flush chain", chain), n.command("delete chain", chain)}
}

func (n nftables) link(from, place, to string) string {
	if place == "" {
		return n.command("add rule", from, "jump", to)
	}
	return n.command("insert rule", from, "position", place, "jump", to)
}

func (n nftables) unlink(from string, e entry) string {
	return n.command("delete rule", from, "handle", e.place)
}

func (nftables) program(script []string) (string, []string) {
	return strings.Join(script, "\n") + "\n", []string{"nft", "-f", "-"}
}

func (n nftables) command(verb string, words ...string) string {
	return verb + " " + string(n) + " " + strings.Join(words, " ")
}

// nftName is what nft reads as a name. Tables and chains with other names are passed over, so a name stays a name.
const nftName = `([A-Za-z_.][\w./-]*)`

var (
	nftTable   = regexp.MustCompile(`^table (ip|ip6|inet) ` + nftName + ` \{`)
	nftChain   = regexp.MustCompile(`^\tchain ` + nftName + ` \{`)
	nftHook    = regexp.MustCompile(`^\t\ttype filter hook (input|forward|output) `)
	nftEntry   = regexp.MustCompile(`^\t\t(\S.*) # handle (\d+)$`)
	nftQuoted  = regexp.MustCompile(`(comment|prefix) "[^"]*"`)
	nftVerdict = regexp.MustCompile(`^(|.* )(accept|drop|return|reject|jump|goto)( with [\w -]+| ` + nftName + `)?$`)
	// nftWide are the matches and statements that a catch-all may have.
	nftWide = regexp.MustCompile(`counter( packets \d+ bytes \d+)?|\blog\b|(level|flags|group) \w+|(meta l4proto|ip protocol|ip6 nexthdr) (tcp|udp|\{ tcp, udp \})|` +
		`ct state (\S*new\S*|\{[^}]*new[^}]*\})|meta pkttype host|meta nfproto \w+|limit rate \d+/\w+( burst \d+ packets)?`)
	nftDevice = regexp.MustCompile(`iif(name)? (!= )?(\{[^}]*\}|\S+)`)

	nftFamilies = map[string][]wellknown.Family{"ip": {wellknown.IPv4}, "ip6": {wellknown.IPv6}, "inet": families}
	nftVerdicts = map[string]verdict{"accept": accepts, "drop": denies, "reject": denies, "return": returns}
)

// parseNftables reads what nft lists. Only with --handle does it find the entries.
func parseNftables(listing string) (tables []table) {
	var t *table
	var c *chain
	for line := range strings.SplitSeq(listing, "\n") {
		if m := nftTable.FindStringSubmatch(line); m != nil {
			id := m[1] + " " + m[2]
			tables = append(tables, table{dialect: nftables(id), name: "nftables " + id, families: nftFamilies[m[1]]})
			t, c = &tables[len(tables)-1], nil
		}
		if m := nftChain.FindStringSubmatch(line); m != nil && t != nil {
			c = &chain{name: m[1]}
			t.chains = append(t.chains, c)
		}
		if m := nftHook.FindStringSubmatch(line); m != nil && c != nil {
			c.hook = hook(m[1])
			c.drops = strings.Contains(line, "policy drop;")
		}
		if m := nftEntry.FindStringSubmatch(line); m != nil && c != nil {
			c.entries = append(c.entries, parseNftEntry(m[1], m[2]))
		}
		switch line {
		case "\t}":
			c = nil
		case "}", "\tflags dormant":
			t, c = nil, nil
		}
	}
	return tables
}

func parseNftEntry(text, handle string) entry {
	e := entry{text: text, place: handle}
	if m := nftVerdict.FindStringSubmatch(strings.TrimSpace(nftQuoted.ReplaceAllString(text, ""))); m != nil {
		e.scope = scopeOf(m[1], nftWide, nftDevice)
		e.verdict = nftVerdicts[m[2]]
		e.target = m[4]
	}
	return e
}

// isNoFirewall reports whether an nftables table of this name belongs to Kubernetes, or is one that iptables does
// not filter in.
func isNoFirewall(name string) bool {
	return slices.Contains([]string{"rove", "kube-proxy", "cni_hostport", "nat", "mangle", "raw", "security"}, name) || strings.HasPrefix(name, "rove-")
}
