package firewall

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"rove/internal/base/hostcmd"
	"rove/internal/base/observe"
	"rove/internal/base/wellknown"
)

// iptables is the dialect of the program with this name.
type iptables string

func (iptables) own(h hook) string { return "ROVE-" + strings.ToUpper(string(h)) }

func (iptables) accept(r rule) string {
	var words []string
	if len(r.from) > 0 {
		words = append(words, "-s", strings.Join(each(r.from, source), ","))
	}
	if r.to.IsValid() {
		words = append(words, "-d", r.to.String())
	}
	if r.device != "" {
		words = append(words, map[hook]string{input: "-i", forward: "-i", output: "-o"}[r.hook], r.device)
	}
	if r.port != 0 {
		words = append(words, "-p", r.protocol, "--dport", fmt.Sprint(r.port))
	}
	if r.replies {
		words = append(words, "-m conntrack --ctstate RELATED,ESTABLISHED")
	}
	if r.translated {
		words = append(words, "-m conntrack --ctstate DNAT")
	}
	return strings.Join(append(words, "-j ACCEPT"), " ")
}

func (i iptables) byHand(chain string, r rule) string {
	return fmt.Sprintf("%s -I %s %s", i, chain, i.accept(r))
}

func (iptables) fill(chain string, rules []string, label string) []string {
	script := []string{":" + chain + " - [0:0]"}
	for _, r := range rules {
		script = append(script, "-A "+chain+" "+r)
	}
	return append(script, "-A "+chain+" -m comment --comment "+label+" -j RETURN")
}

func (iptables) discard(chain string) []string { return []string{"-F " + chain, "-X " + chain} }

func (iptables) link(from, place, to string) string {
	if place == "" {
		return "-A " + from + " -j " + to
	}
	return "-I " + from + " " + place + " -j " + to
}

func (iptables) unlink(from string, e entry) string { return "-D " + from + " " + e.text }

func (i iptables) program(script []string) (string, []string) {
	return "*filter\n" + strings.Join(script, "\n") + "\nCOMMIT\n", []string{string(i) + "-restore", "--wait", "--noflush"}
}

var (
	iptablesComment = regexp.MustCompile(`-m comment --comment ("(\\.|[^"\\])*"|\S+)`)
	iptablesTarget  = regexp.MustCompile(`^(.*?)-[jg] (\S+)`)
	// iptablesWide are the matches that a catch-all may have.
	iptablesWide   = regexp.MustCompile(`-[pm] (tcp|udp)\b|-m (conntrack --ct|state --)state \S*NEW\S*|-m limit --limit \S+( --limit-burst \d+)?`)
	iptablesDevice = regexp.MustCompile(`(! )?-i \S+`)

	iptablesHooks    = map[string]hook{"INPUT": input, "FORWARD": forward, "OUTPUT": output}
	iptablesVerdicts = map[string]verdict{"ACCEPT": accepts, "DROP": denies, "REJECT": denies, "RETURN": returns}
)

// parseIptables reads what iptables -S prints.
func parseIptables(program string, family wellknown.Family, listing string) table {
	t := table{dialect: iptables(program), name: program, families: []wellknown.Family{family}}
	for line := range strings.Lines(listing) {
		command, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		name, text, _ := strings.Cut(rest, " ")
		switch command {
		case "-P", "-N":
			t.chains = append(t.chains, &chain{name: name, hook: iptablesHooks[name], drops: text == "DROP"})
		case "-A":
			if c := t.chain(name); c != nil {
				c.entries = append(c.entries, parseIptablesEntry(text, len(c.entries)+1))
			}
		}
	}
	return t
}

func parseIptablesEntry(text string, number int) entry {
	e := entry{text: text, place: strconv.Itoa(number)}
	parts := iptablesTarget.FindStringSubmatch(iptablesComment.ReplaceAllString(text, ""))
	if parts == nil {
		return e
	}
	e.scope = scopeOf(parts[1], iptablesWide, iptablesDevice)
	if e.verdict = iptablesVerdicts[parts[2]]; e.verdict == goesOn {
		e.target = parts[2]
	}
	return e
}

// scopeOf judges an entry's matches by what is left of them without the wide ones, and then without devices.
func scopeOf(matches string, wide, device *regexp.Regexp) scope {
	narrow := strings.TrimSpace(wide.ReplaceAllString(matches, ""))
	switch {
	case narrow == "":
		return all
	case strings.TrimSpace(device.ReplaceAllString(narrow, "")) == "":
		return allOfDevice
	}
	return some
}

// variant is one of iptables' two ways into the kernel. A host can have rules in both.
type variant string

const (
	legacy      variant = "legacy"
	viaNftables variant = "nft"
)

// program returns the name of the variant's command, preferring the one that people type, or nothing if there is none.
func (v variant) program(ctx context.Context, family wellknown.Family) string {
	plain := family.Nft() + "tables"
	if version, err := hostcmd.Run(ctx, plain, "--version"); err == nil && strings.Contains(version, "nf_tables") == (v == viaNftables) {
		return plain
	}
	if name := plain + "-" + string(v); installed(name) {
		return name
	}
	return ""
}

// list returns the filter table, or nothing if no program can read it.
func (v variant) list(ctx context.Context, family wellknown.Family) (program, listing string, err error) {
	// Listing a legacy table would create it.
	if v == legacy && !hasLegacyTable(family) {
		return "", "", nil
	}
	if program = v.program(ctx, family); program == "" {
		return "", "", nil
	}
	listing, err = hostcmd.Run(ctx, program, "--wait", "-S")
	if err != nil && strings.Contains(err.Error(), "incompatible") {
		return "", "", nil // it was written with nft
	}
	return program, listing, err
}

// pollLegacy follows the legacy tables, of whose changes the kernel tells nobody. Where there are none, it runs nothing.
func pollLegacy(ctx context.Context, rules *observe.Value[string]) {
	for observe.Sleep(ctx, 3*time.Second) {
		_, v4, _ := legacy.list(ctx, wellknown.IPv4)
		_, v6, _ := legacy.list(ctx, wellknown.IPv6)
		rules.Set(v4 + v6)
	}
}

func hasLegacyTable(family wellknown.Family) bool {
	names, _ := os.ReadFile("/proc/net/" + family.Nft() + "_tables_names")
	return slices.Contains(strings.Fields(string(names)), "filter")
}

func installed(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}
