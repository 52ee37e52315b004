package firewall

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"rove/internal/base/hostcmd"
	"rove/internal/base/observe"
	"rove/internal/base/wellknown"
)

const (
	ufwRoot = "/etc"
	// ufwComment marks rove's rules.
	ufwComment = "rove"
)

// ufwEnding matches the chains in which ufw begins to log and refuse what no rule has accepted.
var ufwEnding = regexp.MustCompile(`^ufw6?-after-`)

// ufwState is what the kernel's rules show of ufw.
type ufwState struct{ running, closesLoadBalancers bool }

// ufwSettings is what ufw's files say.
type ufwSettings struct{ enabled, ipv6, deniesOutput bool }

func readUFWSettings(root string) ufwSettings {
	main, _ := os.ReadFile(root + "/ufw/ufw.conf")
	defaults, _ := os.ReadFile(root + "/default/ufw")
	values := map[string]string{}
	for line := range strings.Lines(string(main) + "\n" + string(defaults)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		values[name] = strings.ToLower(strings.Trim(value, `"'`))
	}
	return ufwSettings{values["ENABLED"] == "yes", values["IPV6"] == "yes", cmp.Or(values["DEFAULT_OUTPUT_POLICY"], "accept") != "accept"}
}

// ufwRule is what ufw tells rules apart by. Adding a rule replaces one that is equal in this, whatever that one does.
type ufwRule struct {
	route                    bool
	protocol, port, to, from string
	// way is "in" or "out", and after an underscore the device, if there is one.
	way string
}

// ufwRules returns the rules in ufw's terms, one for each family. It leaves out those that ufw has anyway.
func ufwRules(rules []rule, s ufwSettings) (translated []ufwRule) {
	for _, r := range rules {
		for _, family := range families {
			if r.basic() || !r.appliesTo(family) || family == wellknown.IPv6 && !s.ipv6 || r.hook == output && !s.deniesOutput {
				continue
			}
			translated = append(translated, toUFW(r, family)...)
		}
	}
	return translated
}

func toUFW(r rule, family wellknown.Family) (rules []ufwRule) {
	anywhere := family.Everything()
	u := ufwRule{route: r.hook == forward, protocol: "any", port: "any", to: source(cmp.Or(r.to, anywhere)), from: anywhere.String(), way: "in"}
	if r.port != 0 {
		u.protocol, u.port = r.protocol, fmt.Sprint(r.port)
	}
	if r.hook == output {
		u.way = "out"
	}
	if r.device != "" {
		u.way += "_" + r.device
	}
	if len(r.from) == 0 {
		return []ufwRule{u}
	}
	for _, from := range r.from {
		u.from = source(from)
		rules = append(rules, u)
	}
	return rules
}

// parseUFW returns the rules in one of ufw's files, but for those with a source port or an application.
func parseUFW(text string) (ours, others []ufwRule) {
	for line := range strings.Lines(text) {
		tuple, isRule := strings.CutPrefix(line, "### tuple ### ")
		tuple, comment, _ := strings.Cut(strings.TrimSpace(tuple), " comment=")
		f := strings.Fields(tuple)
		if !isRule || len(f) != 7 || f[4] != "any" {
			continue
		}
		action, route := strings.CutPrefix(f[0], "route:")
		u := ufwRule{route: route, protocol: f[1], port: f[2], to: f[3], from: f[5], way: f[6]}
		if action == "allow" && comment == hex.EncodeToString([]byte(ufwComment)) {
			ours = append(ours, u)
		} else {
			others = append(others, u)
		}
	}
	return ours, others
}

// in returns a rule that names no address as it is in a family, and reports whether it is such a rule.
func (u ufwRule) in(family wellknown.Family) (ufwRule, bool) {
	general := strings.HasSuffix(u.from, "/0") && strings.HasSuffix(u.to, "/0")
	u.from, u.to = family.Everything().String(), family.Everything().String()
	return u, general
}

// ufwCommands returns the arguments that add the rules, or with verb "delete" delete them. One command serves both
// families where it can, since each takes seconds.
func ufwCommands(verb string, rules []ufwRule) (commands []string) {
	for _, u := range rules {
		v4, general := u.in(wellknown.IPv4)
		v6, _ := u.in(wellknown.IPv6)
		both := general && slices.Contains(rules, v4) && slices.Contains(rules, v6)
		if !both || u == v4 {
			commands = append(commands, u.arguments(verb, both))
		}
	}
	return commands
}

func (u ufwRule) arguments(verb string, bothFamilies bool) string {
	var words []string
	if u.route {
		words = append(words, "route")
	}
	words = append(words, verb, "allow")
	direction, device, onDevice := strings.Cut(u.way, "_")
	if onDevice {
		words = append(words, direction, "on", device)
	} else if direction == "out" {
		words = append(words, direction)
	}
	switch {
	case bothFamilies && u.port != "any":
		words = append(words, u.port+"/"+u.protocol)
	case bothFamilies:
	case u.port != "any":
		words = append(words, "proto", u.protocol, "from", u.from, "to", u.to, "port", u.port)
	case strings.HasSuffix(u.from, "/0"):
		words = append(words, "to", u.to)
	default:
		words = append(words, "from", u.from, "to", u.to)
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

// ufw keeps rules in ufw. It reads ufw's files, and runs its command only to change them.
type ufw struct {
	root  string
	state observe.Reader[ufwState]
}

func (f ufw) rules() (ours, others []ufwRule) {
	v4, _ := os.ReadFile(f.root + "/ufw/user.rules")
	ours, others = parseUFW(string(v4))
	// Without IPv6, ufw's command does not touch that file.
	if readUFWSettings(f.root).ipv6 {
		v6, _ := os.ReadFile(f.root + "/ufw/user6.rules")
		ours6, others6 := parseUFW(string(v6))
		ours, others = append(ours, ours6...), append(others, others6...)
	}
	return ours, others
}

// changes returns the commands after which ufw has these rules, and no others of rove's. Where the administrator
// has a rule of the same kind, that stands.
func (f ufw) changes(want []ufwRule) []string {
	ours, others := f.rules()
	return append(ufwCommands("", without(want, slices.Concat(ours, others))), ufwCommands("delete", without(ours, want))...)
}

func (f ufw) keep(ctx context.Context, g goal) ([]Report, error) {
	state := f.state.Get()
	// While it is off, rules stay for when it comes on again.
	if !installed("ufw") || !state.running && !g.manual {
		return nil, nil
	}
	settings := readUFWSettings(f.root)
	err := f.become(ctx, ufwRules(where(g.wanted(), func(r rule) bool { return !r.members }), settings))
	if err != nil || !state.running {
		return nil, err
	}
	write := func(rules []ufwRule) []string {
		return each(ufwCommands("", rules), func(arguments string) string { return "ufw " + arguments })
	}
	ours, _ := f.rules()
	report := Report{Name: "ufw", Added: write(ours), OpenAPI: write(ufwRules(g.api(), settings))}
	if g.manual {
		report.Needed = write(ufwRules(g.rulesByHand(), settings))
	}
	if state.closesLoadBalancers {
		report.OpenLoadBalancers = write(ufwRules(g.loadBalancers(), settings))
	}
	return []Report{report}, nil
}

func (f ufw) become(ctx context.Context, want []ufwRule) error {
	var done []string
	// The first pause lets a script that has just enabled ufw go on to its next command.
	for pause := time.Second; len(f.changes(want)) > 0; pause = 0 {
		if err := awaitUFW(ctx, pause); err != nil {
			return err
		}
		changes := f.changes(want)
		if len(changes) == 0 {
			break
		}
		if slices.Contains(done, changes[0]) {
			return errors.New("this had no lasting effect: ufw " + changes[0])
		}
		if err := runUFW(ctx, changes[0]); err != nil {
			return err
		}
		done = append(done, changes[0])
	}
	return nil
}

// runUFW lets the command finish even if rove stops, since it rewrites the administrator's rules in place.
func runUFW(ctx context.Context, arguments string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), slowTimeout)
	defer cancel()
	_, err := hostcmd.Run(ctx, "ufw", append(strings.Fields(arguments), "comment", ufwComment)...)
	return err
}

// awaitUFW waits until no ufw command has run for a while. ufw reads its rules before it takes its lock, so of two
// commands that overlap, the later undoes the earlier.
func awaitUFW(ctx context.Context, pause time.Duration) error {
	ctx, cancel := context.WithTimeoutCause(ctx, slowTimeout, errors.New("another ufw command does not end"))
	defer cancel()
	for busy := time.Now(); ctx.Err() == nil; observe.Sleep(ctx, 100*time.Millisecond) {
		if isRunning("ufw") {
			busy = time.Now()
		} else if time.Since(busy) >= pause {
			return nil
		}
	}
	return context.Cause(ctx)
}

func isRunning(program string) bool {
	files, _ := filepath.Glob("/proc/[0-9]*/comm")
	return slices.ContainsFunc(files, func(file string) bool {
		name, _ := os.ReadFile(file)
		return string(name) == program+"\n"
	})
}

// without returns the items that are not among the others.
func without[T comparable](items, others []T) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return slices.Contains(others, item) })
}
