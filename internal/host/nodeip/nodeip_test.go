package nodeip

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
)

// parseHost reads words such as eth0=10.0.0.5/24,10.0.0.9/24s (secondary; p is passing), eth1!=… (no carrier),
// and default=eth0.
func parseHost(words []string) (s Snapshot) {
	for _, word := range words {
		name, list, _ := strings.Cut(word, "=")
		if name == "default" {
			s.Defaults = append(s.Defaults, Route{Interface: list})
			continue
		}
		iface := Interface{Name: strings.TrimSuffix(name, "!"), Up: !strings.HasSuffix(name, "!")}
		for text := range strings.SplitSeq(list, ",") {
			iface.Addrs = append(iface.Addrs, Addr{
				Prefix: netip.MustParsePrefix(strings.TrimRight(text, "sp")), Secondary: strings.HasSuffix(text, "s"), Passing: strings.HasSuffix(text, "p"),
			})
		}
		s.Interfaces = append(s.Interfaces, iface)
	}
	return s
}

func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		var tracker Tracker
		var host Snapshot
		var evidence []netip.Addr
		now := time.Unix(0, 0)
		datadriven.RunTest(t, path, func(_ *testing.T, d *datadriven.TestData) string {
			var args []string
			for _, arg := range d.CmdArgs {
				args = append(args, arg.String())
			}
			switch d.Cmd {
			case "new":
				tracker, evidence = Tracker{}, nil
				return ""
			case "restart":
				tracker, evidence = Tracker{Pin: tracker.Pin, Remembered: tracker.Remembered}, nil
				return ""
			case "node-ip":
				tracker.Pin.Range = netip.MustParsePrefix(args[0])
				return ""
			case "node-iface":
				tracker.Pin.Interface = args[0]
				return ""
			case "host":
				host = parseHost(args)
			case "peers":
				evidence = nil
				for _, arg := range args {
					evidence = append(evidence, netip.MustParseAddr(arg))
				}
			case "after":
				wait, _ := time.ParseDuration(args[0])
				now = now.Add(wait)
			}
			switch state, _ := tracker.Observe(now, host, evidence); {
			case state.Waiting != "":
				return state.Waiting
			case state.Lost:
				return "lost " + state.Addr.String()
			default:
				return fmt.Sprint(state.Addr, " ", state.Basis)
			}
		})
	})
}
