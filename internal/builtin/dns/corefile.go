package dns

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"rove/internal/cluster"
	"rove/internal/mesh/addrbook"
)

// Corefile is CoreDNS's configuration.
type Corefile struct {
	Resolver
	Settings cluster.Settings
	Port     int
	// Kubeconfig and Hosts are paths. So is Known, where CoreDNS keeps the Services, if it is to.
	Kubeconfig, Hosts, Known string
	// Metrics is the host:port at which to serve those, unless a snippet says where.
	Metrics string
	// Custom is from the coredns-custom ConfigMap, by key.
	Custom map[string]string
}

// String writes the file. With no upstream, outside names fail at once.
func (c Corefile) String() string {
	bind := "bind " + cluster.Spaces(c.Settings.NodeLocals())
	var inside, beside, forward string
	for _, key := range slices.Sorted(maps.Keys(c.Custom)) {
		if strings.HasSuffix(key, ".override") {
			inside += "\n" + c.Custom[key]
		} else if strings.HasSuffix(key, ".server") {
			beside += rehome(c.Custom[key], c.Port, bind) + "\n"
		}
	}
	// A host that uses cluster DNS itself would send each outside name round in a circle.
	for _, server := range c.serversExcept(func(a netip.Addr) bool { return slices.Contains(c.Settings.DNS, a) }) {
		forward += " " + netip.AddrPortFrom(server, 53).String()
	}
	if forward != "" {
		inside += "\n\tforward ." + forward
	}
	if _, served := MetricsAddress(inside); c.Metrics != "" && !served {
		inside += "\n\tprometheus " + c.Metrics
	}
	if c.Known != "" {
		inside += "\n\tlastknown \"" + c.Known + `"`
	}
	return fmt.Sprintf(`.:%d {
	%s
	errors
	reload 2s 1s
	loadbalance
	hosts "%s" {
		ttl 5
		reload 1s
		fallthrough
	}
	kubernetes %s in-addr.arpa ip6.arpa {
		kubeconfig "%s"
		pods insecure
		fallthrough in-addr.arpa ip6.arpa
	}
	cache 30 {
		disable success %[4]s
		disable denial %[4]s
		servfail 0
	}%[6]s
}
%s`, c.Port, bind, c.Hosts, c.Settings.Domain, c.Kubeconfig, inside, beside)
}

// rehome moves server blocks that were written for port 53 of a pod to where rove serves DNS.
func rehome(blocks string, port int, bind string) string {
	var moved strings.Builder
	depth := 0
	for line := range strings.Lines(blocks) {
		words := strings.Fields(line)
		if comment := slices.IndexFunc(words, func(w string) bool { return strings.HasPrefix(w, "#") }); comment >= 0 {
			words = words[:comment]
		}
		changed := false
		for i, word := range words {
			switch {
			case word == "{":
				depth++
				if depth == 1 {
					words[i] = "{\n\t" + bind + "\n"
					changed = true
				}
			case word == "}":
				depth--
			case depth == 0:
				zone, more := strings.CutSuffix(word, ",")
				words[i] = fmt.Sprintf("%s:%d", strings.TrimSuffix(zone, ":53"), port)
				changed = true
				if more {
					words[i] += ","
				}
			}
		}
		if changed {
			line = strings.Join(words, " ") + "\n"
		}
		moved.WriteString(line)
	}
	return moved.String()
}

// Sift returns the snippets that work together, and why each of the others does not. try starts a Corefile.
func (c Corefile) Sift(try func(Corefile) error) (good, bad map[string]string) {
	if len(c.Custom) == 0 {
		return nil, nil
	}
	all := c.Custom
	c.Custom = map[string]string{}
	bad = map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(all)) {
		var err error
		c.Custom[key] = all[key]
		if strings.HasSuffix(key, ".server") || strings.HasSuffix(key, ".override") {
			err = try(c)
		} else {
			err = errors.New("its name ends in neither .server nor .override")
		}
		if err != nil {
			delete(c.Custom, key)
			bad[key] = fmt.Sprintf("%s in the ConfigMap coredns-custom is left out: %v", key, err)
		}
	}
	return c.Custom, bad
}

// Hosts returns a hosts file of the nodes' names.
func Hosts(entries []addrbook.Entry) string {
	var text strings.Builder
	for _, entry := range entries {
		for _, addr := range entry.Chosen() {
			fmt.Fprintln(&text, addr, entry.Name)
		}
	}
	return text.String()
}
