package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"rove/internal/base/fault"
	"rove/internal/cluster"
)

func write(t testing.TB, path, text string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func file(t testing.TB, text string) string {
	t.Helper()
	return write(t, filepath.Join(t.TempDir(), "config.yaml"), text)
}

func origin(t *testing.T, src Sources, name string) Origin {
	t.Helper()
	resolved, err := Resolve(src)
	// One setting alone may well lack another that it needs.
	if err != nil && err.Error() != fmt.Sprint(errors.Join(resolved.contradictions()...)) {
		t.Fatal(err)
	}
	return resolved.Origins[slices.IndexFunc(resolved.Origins, func(o Origin) bool { return o.Setting.Name == name })]
}

// examples has a value for each placeholder in the table.
var examples = map[string]string{
	"": "true", "URL": "https://a.example:6443", "SECRET": "012345", "PATH": "/a b/c", "NAME": "one", "KEY=VALUE": "a=b",
	"KEY=VALUE:EFFECT": "a=b:NoSchedule", "ADDRESS|RANGE": "10.1.0.0/16", "INTERFACE": "eth1", "ADDRESS": "10.43.0.53", "FLAG=VALUE": "a=b,c=d",
	"HASH": "sha256:" + strings.Repeat("a", 64), "JSON": `{"logging":{"verbosity":2}}`, "SOCKET": "unix:///run/a.sock", "EGRESS": "pod", "CIPHER": "aescbc", "CNI": "none", "FIREWALL": "manual",
	"BACKEND": "host-gw", "SERVICE": "traefik", "TEXT": "a/b", "CRON": "0 3 * * *", "DURATION": "1m0s", "N": "3", "PORT": "7443", "MODE": "0640", "RANGE": "10.9.0.0/16", "DOMAIN": "a.example", "FIRST-LAST": "100-200",
	"16-28": "22", "48-124": "80", "PROFILE": "cis", "INGRESS": "none", "CLOUD": "external", "LOOKUP": "dns", "VARIABLE=VALUE": "TZ=UTC",
	"POOL": ".240-.250", "SCOPE": "node",
}

func TestEverySettingIsAlikeFromEverySource(t *testing.T) {
	empty := file(t, "")
	for _, s := range Table {
		for _, role := range []cluster.Role{cluster.Server, cluster.Agent} {
			if !s.For(role) || s.Class == Refused {
				continue
			}
			text := examples[s.Placeholder]
			sources := []Sources{
				{File: empty, Flags: []Flag{{s.Name, text}}},
				{File: empty, Environ: []string{s.Variable() + "=" + text}},
				{File: file(t, s.Name+": '"+text+"'")},
			}
			if s.K3s != "" {
				sources = append(sources, Sources{File: empty, Environ: []string{s.K3s + "=" + text}})
			}
			want := text
			if s.Placeholder == "VARIABLE=VALUE" {
				want = "TZ=" + Secret{text: "UTC"}.String()
			} else if s.Class == NoEffect && s.Shape == Args {
				want = unused
			}
			if s.Shape == Hidden {
				want = Secret{text: text}.String()
				for _, saved := range []string{text, text + "\n", text + "\r\n", "\ufeff" + text + "\r\n"} {
					path := file(t, saved)
					sources = append(sources,
						Sources{File: empty, Flags: []Flag{{s.Name + "-file", path}}},
						Sources{File: empty, Environ: []string{s.Variable() + "_FILE=" + path}},
						Sources{File: file(t, s.Name+"-file: "+path)})
					if s.K3s != "" {
						sources = append(sources, Sources{File: empty, Environ: []string{s.K3s + "_FILE=" + path}})
					}
				}
			}
			for _, src := range sources {
				src.Role = role
				if got := origin(t, src, s.Name); !slices.Equal(got.Values, []string{want}) {
					t.Errorf("%s of a %s from %s: got %q, want %q", s.Name, role, got.From, got.Values, want)
				}
			}
		}
	}
}

func TestVPNIsAlikeFromAFile(t *testing.T) {
	const text = "name=tailscale,joinKey=k"
	for _, role := range []cluster.Role{cluster.Server, cluster.Agent} {
		for _, flag := range []Flag{{"vpn-auth", text}, {"vpn-auth-file", file(t, "\ufeff"+text+"\r\n")}} {
			resolved, err := Resolve(Sources{Role: role, File: file(t, ""), Flags: []Flag{flag}})
			auth, _ := resolved.VPN()
			if err != nil || auth.JoinKey != "k" || resolved.Cluster.VPN != cluster.Tailscale {
				t.Errorf("%s of a %s: got %q on %q, %v", flag.Name, role, auth.JoinKey, resolved.Cluster.VPN, err)
			}
		}
	}
}

func TestOrder(t *testing.T) {
	src := Sources{Role: cluster.Server, File: file(t, "node-name: main\ntls-san: [a, b]\nnode-label: a=1"), Environ: []string{"K3S_NODE_NAME=k3s"}}
	write(t, src.File+".d/1.yml", "tls-san+: c\nnode-label: b=2")
	check := func(name, want string) {
		t.Helper()
		if got := strings.Join(origin(t, src, name).Values, " "); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
	check("node-name", "main")
	check("node-label", "b=2")
	src.Environ = append(src.Environ, "ROVE_NODE_NAME=variable")
	check("node-name", "variable")
	src.Flags = []Flag{{"node-name", "flag"}, {"tls-san", "d,e"}}
	check("node-name", "flag")
	check("tls-san", "a b c d e")
}

func TestEditorsChangeNothing(t *testing.T) {
	const text = "# a comment\nnode-name: one\n"
	wide := "\xff\xfe"
	for _, unit := range utf16.Encode([]rune(text)) {
		wide += string([]byte{byte(unit), byte(unit >> 8)})
	}
	for _, saved := range []string{"\ufeff" + text, strings.ReplaceAll(text, "\n", "\r\n"), wide} {
		if got := origin(t, Sources{Role: cluster.Agent, File: file(t, saved)}, "node-name"); got.Values[0] != "one" || !strings.HasSuffix(got.From, ":2") {
			t.Errorf("%q: got %+v", saved, got)
		}
	}
}

func TestAllFaultsAtOnce(t *testing.T) {
	_, err := Resolve(Sources{Role: cluster.Agent, Flags: []Flag{{"tls-san", "a"}}, File: file(t, `node-nam: a
node-ip: 10.1.0.999
token: one
token: hunter2
node-name: a
kubelet-arg: --address=10.1.0.5
server: https://user:hunter2@host
`)})
	for _, want := range []string{
		`:1: rove has no setting "node-nam"; the nearest is node-name`, `:2: node-ip "10.1.0.999"`, ":4: token is also set on line 3",
		"--tls-san: tls-san is a setting of servers", ":6: kubelet-arg: rove sets address itself: use the setting bind-address", ":7: server: write",
	} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("want %q in:\n%v", want, err)
		}
	}
	if fault.ExitStatus(err) != 2 || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("want a usage error with no secret, got: %v", err)
	}
}

func TestPastedTextIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"```yaml\na: b\n```": "line 1 has a Markdown fence", "a: b\nc:\u00a0d\ne: f": "line 2 has a no-break space", "a:\n\t- b": "line 2 has a tab",
	} {
		if _, err := parseEntries(text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func FuzzEntries(f *testing.F) {
	for _, seed := range []string{"a: b", "a: &x [1, 2]\nb: *x", "---\n---\na: null", "- a", "a: {b: c}", "a: &x [*x]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		entries, _ := parseEntries(text)
		for _, e := range entries {
			if len(e.texts) > maxItems || e.line < 1 {
				t.Fatalf("%+v", e)
			}
		}
	})
}

func TestSeedKeepsItsZone(t *testing.T) {
	for text, want := range map[string]string{
		"fe80::1%eth0": "[fe80::1%eth0]:6443", "https://[fe80::1%25eth0.7]:7443": "[fe80::1%eth0.7]:7443", "fe80::1%25": "[fe80::1%25]:6443",
	} {
		if seed, err := ParseSeed(text); err != nil || seed.Targets()[0] != want {
			t.Errorf("%q leads to %v, %v; want %s", text, seed.Targets(), err, want)
		}
	}
	if _, err := ParseSeed("fe80::1%eth0/"); !strings.Contains(fmt.Sprint(err), "interface's name") {
		t.Errorf("a zone that is no name: got %v", err)
	}
}

func FuzzSeed(f *testing.F) {
	for _, seed := range []string{"host", "host:1", "https://[fd00::1]:6443/", "10.1.0.1", "http://x", "fd00::1", "fe80::1%eth0", "::1%]:6s://t/", "::ffff:10.1.0.1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if seed, err := ParseSeed(text); err == nil {
			if again, err := ParseSeed(seed.String()); err != nil || again != seed {
				t.Fatalf("%q is shown as %q, which reads as %v, %v", text, seed, again, err)
			}
		}
	})
}

func TestSavedSettingsComeToTheSame(t *testing.T) {
	main := file(t, "tls-san: a")
	dropIn := main + ".d/saved.yaml"
	given := Sources{Role: cluster.Server, File: main, Outdated: func(string) string { return dropIn }, Environ: []string{"K3S_TOKEN=012: #"}, Flags: []Flag{
		{"node-ip", "10.1.0.5"},
		{"server", "fe80::1%eth0"},
		{"tls-san", "b"}, {"node-name", "null"}, {"kubelet-arg", "node-labels=x=1"}, {"kubelet-arg", "a=b,c"}, {"data-dir", "here"},
	}}
	want, _ := values(given)
	var first string
	for _, src := range []Sources{given, given, {Role: cluster.Server, File: main}} {
		resolved, resolveErr := Resolve(src)
		text, err := resolved.Saved(dropIn)
		err = errors.Join(err, resolveErr)
		write(t, dropIn, string(text))
		got, _ := values(Sources{Role: cluster.Server, File: main})
		if first = cmp.Or(first, string(text)); err != nil || string(text) != first || differences(got, want) != nil {
			t.Fatalf("%v, %v:\n%s", err, differences(got, want), text)
		}
	}
}
