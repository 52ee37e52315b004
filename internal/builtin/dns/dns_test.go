package dns

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"rove/internal/cluster"
)

var settings = cluster.Settings{}.WithDefaults()

func TestUpstreams(t *testing.T) {
	for _, row := range []struct{ host, forward, pods string }{
		{"", "", "nameserver 10.43.0.10\n"},
		{"nameserver 127.0.0.53\noptions edns0\n", "127.0.0.53:53", "nameserver 10.43.0.10\noptions edns0\n"},
		{"nameserver 10.43.0.10\r\nnameserver 10.1.0.1 # router\r\nsearch . lan\r\n", "10.1.0.1:53", "nameserver 10.43.0.10\nnameserver 10.1.0.1\nsearch lan\n"},
		{"nameserver fe80::1%eth0\nnameserver }\n", "[fe80::1%eth0]:53", "nameserver 10.43.0.10\n"},
	} {
		r := Parse(row.host)
		_, rest, _ := strings.Cut(Corefile{Resolver: r, Settings: settings}.String(), "forward . ")
		if forward, _, _ := strings.Cut(rest, "\n"); forward != row.forward || r.ForPods(settings).Text() != row.pods {
			t.Errorf("%q: forwards to %q, and pods get %q", row.host, forward, r.ForPods(settings).Text())
		}
	}
}

func TestServerBlocksAreRehomed(t *testing.T) {
	got := rehome("# office\na.example:53, b.example {\n  hosts {\n    10.1.0.9 x.a.example # {\n  }\n}\nc.example:53 {\n}", 7, "bind X")
	if want := "# office\na.example:7, b.example:7 {\n\tbind X\n\n  hosts {\n    10.1.0.9 x.a.example # {\n  }\n}\nc.example:7 {\n\tbind X\n\n}"; got != want {
		t.Errorf("got:\n%s", got)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("nameserver fe80::1%}\nsearch a {\n")
	f.Fuzz(func(t *testing.T, text string) {
		corefile := Corefile{Resolver: Parse(text), Settings: settings}.String()
		if strings.Count(corefile, "{") != 4 || strings.Count(corefile, "}") != 4 || strings.Count(corefile, `"`) != 4 {
			t.Fatalf("the host's text changed the Corefile's structure:\n%s", corefile)
		}
	})
}

func TestSiftKeepsWhatWorksTogether(t *testing.T) {
	c := Corefile{Settings: settings, Custom: map[string]string{"a.override": "log", "b.override": "log", "c.server": "c.example {\n}", "d.txt": "log"}}
	good, bad := c.Sift(func(trial Corefile) error {
		if strings.Count(trial.String(), "\nlog") > 1 {
			return errors.New("twice")
		}
		return nil
	})
	if got := fmt.Sprint(slices.Sorted(maps.Keys(good)), slices.Sorted(maps.Keys(bad))); got != "[a.override c.server] [b.override d.txt]" {
		t.Errorf("got %s", got)
	}
	if len(c.Custom) != 4 {
		t.Error("the caller's map was changed")
	}
}

func TestAnotherClusterDNSIsNeverSentToItself(t *testing.T) {
	const resolved = "nameserver 10.1.0.1\nsearch lan\n"
	for _, row := range []struct{ host, behind, want string }{
		{"nameserver 127.0.0.53\noptions edns0\n", resolved, resolved},
		{"nameserver 10.43.0.10\nnameserver 10.2.0.1\n", resolved, "nameserver 10.2.0.1\n"},
		{"nameserver 127.0.0.53\n", "nameserver 10.43.0.10\nnameserver fd00::1\n", ""},
	} {
		if got := Outside(settings, Parse(row.host), Parse(row.behind)).Text(); got != row.want {
			t.Errorf("%+v: got %q", row, got)
		}
	}
}
