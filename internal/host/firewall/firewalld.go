package firewall

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/godbus/dbus/v5"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
)

const (
	firewalldName = "org.fedoraproject.FirewallD1"
	firewalldPath = "/org/fedoraproject/FirewallD1"

	// trusted is firewalld's zone that accepts everything.
	trusted = "trusted"
	// richMark begins each of rove's rich rules. They take no comment, so the priority tells them from others.
	// Being positive, it puts them after the administrator's.
	richMark = `rule priority="6443" `
	// bindingsFile lists what rove has put in the trusted zone. Like those bindings, it lasts until a reboot.
	bindingsFile = datadir.Runtime + "/firewalld.json"
)

// ownRichRule matches what richRules writes, since an administrator may use that priority too.
var ownRichRule = regexp.MustCompile(`^` + richMark + `(family="ipv[46]" source address="[^"/]+" )?port port="\d+" protocol="(tcp|udp)" accept$`)

// binding puts an interface or a source in a zone.
type binding struct {
	// Kind is "Interface" or "Source", as in the names of firewalld's methods.
	Kind  string `json:"kind"`
	Value string `json:"value"`
}

func (b binding) option() string { return "--add-" + strings.ToLower(b.Kind) + "=" + b.Value }

// toFirewalld sorts rules into those that open a port, and bindings to the trusted zone, which forwards too.
func toFirewalld(rules []rule) (ports []rule, bindings []binding) {
	for _, r := range where(rules, func(r rule) bool { return r.hook == input && !r.basic() }) {
		switch {
		case r.port != 0:
			ports = append(ports, r)
		case r.device != "":
			bindings = append(bindings, binding{"Interface", r.device})
		default:
			bindings = append(bindings, binding{"Source", r.from[0].String()})
		}
	}
	return ports, bindings
}

// richRules writes rules exactly as firewalld lists them.
func richRules(ports []rule) (rich []string) {
	for _, r := range ports {
		accept := fmt.Sprintf(`port port="%d" protocol=%q accept`, r.port, r.protocol)
		family, narrow := r.family()
		if !narrow {
			rich = append(rich, richMark+accept)
		}
		for _, from := range r.from {
			rich = append(rich, fmt.Sprintf("%sfamily=%q source address=%q %s", richMark, strings.ToLower(family.String()), source(from), accept))
		}
	}
	return rich
}

// exposedZones returns the zones that another member's packets may arrive in, and that would not accept them anyway.
func exposedZones(standard string, active map[string]map[string][]string) []string {
	zones := slices.DeleteFunc(slices.Collect(maps.Keys(active)), func(zone string) bool {
		return (zone == "drop" || zone == "block") && len(active[zone]["interfaces"]) == 0 // a list of banned sources
	})
	zones = without(append(zones, standard), []string{trusted, "docker"})
	slices.Sort(zones)
	return slices.Compact(zones)
}

// firewallCommands returns the commands that make these changes both now and for good.
func firewallCommands(zones []string, ports []rule, bindings []binding) (commands []string) {
	add := func(zone string, options []string) {
		if len(options) > 0 {
			change := "--zone=" + zone + " " + strings.Join(options, " ")
			commands = append(commands, "firewall-cmd "+change, "firewall-cmd --permanent "+change)
		}
	}
	for _, zone := range zones {
		add(zone, each(ports, func(r rule) string { return fmt.Sprintf("--add-port=%d/%s", r.port, r.protocol) }))
	}
	for _, b := range bindings {
		add(trusted, []string{b.option()})
	}
	return commands
}

// firewalld keeps rules in firewalld's runtime configuration, and so has to add them again after each reload. A
// permanent zone of rove's own would need a reload, which discards the administrator's runtime rules.
type firewalld struct{}

func (firewalld) keep(ctx context.Context, g goal) ([]Report, error) {
	ctx, cancel := context.WithTimeout(ctx, slowTimeout)
	defer cancel()
	conn, noBus := dbus.ConnectSystemBus(dbus.WithContext(ctx))
	if noBus != nil {
		return nil, ctx.Err()
	}
	defer conn.Close()
	var running bool
	if err := conn.BusObject().CallWithContext(ctx, "org.freedesktop.DBus.NameHasOwner", 0, firewalldName).Store(&running); err != nil || !running {
		return nil, err
	}
	return firewalldBus{conn}.keep(ctx, g)
}

// firewalldBus calls a running firewalld.
type firewalldBus struct{ conn *dbus.Conn }

func (f firewalldBus) call(ctx context.Context, result any, method string, args ...any) error {
	path := dbus.ObjectPath(firewalldPath)
	if strings.HasPrefix(method, "config.") {
		path += "/config"
	}
	call := f.conn.Object(firewalldName, path).CallWithContext(ctx, firewalldName+"."+method, dbus.FlagNoAutoStart, args...)
	if err := call.Store(result); err != nil {
		return fmt.Errorf("%s: %w", method, err)
	}
	return nil
}

func (f firewalldBus) change(ctx context.Context, method string, args ...any) error {
	return f.call(ctx, new(string), method, args...)
}

func (f firewalldBus) keep(ctx context.Context, g goal) ([]Report, error) {
	var standard string
	var zones []string
	var active map[string]map[string][]string
	if err := errors.Join(f.call(ctx, &standard, "getDefaultZone"), f.call(ctx, &zones, "zone.getZones"), f.call(ctx, &active, "zone.getActiveZones")); err != nil {
		return nil, err
	}
	exposed := exposedZones(standard, active)
	ports, bindings := toFirewalld(g.wanted())
	bound, err := f.keepBindings(ctx, bindings)
	report := Report{Name: "firewalld", OpenAPI: firewallCommands(exposed, g.api(), nil)}
	report.Added = each(bound, func(b binding) string { return "zone " + trusted + ": " + strings.ToLower(b.Kind) + " " + b.Value })
	for _, zone := range slices.Concat(exposed, without(zones, exposed)) {
		var want []string
		if slices.Contains(exposed, zone) {
			want = richRules(ports)
		}
		err = errors.Join(err, f.keepRichRules(ctx, zone, want))
		report.Added = append(report.Added, each(want, func(rich string) string { return "zone " + zone + ": " + rich })...)
	}
	if err != nil {
		return nil, err
	}
	if g.manual {
		ports, bindings = toFirewalld(g.rulesByHand())
		report.Needed = firewallCommands(exposed, ports, bindings)
	}
	if len(g.Pods) > 0 {
		report.Note = "firewalld itself lets anyone reach LoadBalancers, NodePorts and host ports"
	}
	return []Report{report}, nil
}

func (f firewalldBus) keepRichRules(ctx context.Context, zone string, want []string) error {
	var have []string
	if err := f.call(ctx, &have, "zone.getRichRules", zone); err != nil {
		return err
	}
	const noTimeout = int32(0)
	for _, rich := range without(want, have) {
		if err := f.change(ctx, "zone.addRichRule", zone, rich, noTimeout); err != nil {
			return err
		}
	}
	for _, rich := range without(have, want) {
		if !ownRichRule.MatchString(rich) {
			continue
		}
		if err := f.change(ctx, "zone.removeRichRule", zone, rich); err != nil {
			return err
		}
	}
	return nil
}

// keepBindings returns those that are rove's. What the administrator has put in a zone stays there.
func (f firewalldBus) keepBindings(ctx context.Context, want []binding) (ours []binding, err error) {
	ours, _ = fsutil.Load[[]binding](bindingsFile)
	for _, b := range without(ours, want) {
		if err := f.unbind(ctx, b); err != nil {
			return nil, err
		}
		ours = without(ours, []binding{b})
		if err := saveBindings(ours); err != nil {
			return nil, err
		}
	}
	for _, b := range want {
		var zone string
		if err := f.call(ctx, &zone, "zone.getZoneOf"+b.Kind, b.Value); err != nil {
			return nil, err
		}
		if zone != "" {
			continue
		}
		if !slices.Contains(ours, b) {
			ours = append(ours, b)
		}
		if err := saveBindings(ours); err != nil {
			return nil, err
		}
		if err := f.change(ctx, "zone.add"+b.Kind, trusted, b.Value); err != nil {
			return nil, err
		}
	}
	return ours, nil
}

func (f firewalldBus) unbind(ctx context.Context, b binding) error {
	var now, permanent string
	err := errors.Join(f.call(ctx, &now, "zone.getZoneOf"+b.Kind, b.Value), f.call(ctx, &permanent, "config.getZoneOf"+b.Kind, b.Value))
	if err != nil || now != trusted || permanent != "" {
		return err
	}
	return f.change(ctx, "zone.remove"+b.Kind, trusted, b.Value)
}

func saveBindings(bindings []binding) error {
	if len(bindings) == 0 {
		return fsutil.Remove(bindingsFile)
	}
	return errors.Join(fsutil.MakeDir(filepath.Dir(bindingsFile), 0o755), fsutil.Save(bindingsFile, bindings))
}
