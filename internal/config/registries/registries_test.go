package registries

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
)

const example = `
mirrors:
  docker.io:
    endpoint: [b.example:5000, "http://a.example/v2/hub/"]
  quay.io:
    endpoint: [b.example:5000]
    rewrite: {"^team/(.*)": "ours/$1", ".*": "other"}
  "*":
    endpoint: [all.example]
configs:
  b.example:5000:
    auth: {username: u, password: 012345}
    tls: {ca_file: "/a \"b\"\n[c]"}
`

func TestHosts(t *testing.T) {
	f, err := Parse(example)
	if err != nil {
		t.Fatal(err)
	}
	at := netip.MustParseAddrPort("127.0.0.1:1")
	hosts := f.Hosts(at, false)
	for name, text := range hosts {
		var parsed map[string]any
		if err := toml.Unmarshal([]byte(text), &parsed); err != nil || parsed["c"] != nil {
			t.Errorf("%s: %v in:\n%s", name, err, text)
		}
	}
	if first, second := strings.Index(hosts["docker.io"], `"https://b.example:5000/v2"`), strings.Index(hosts["docker.io"], `"http://a.example/v2/hub"`); first < 0 || second < first {
		t.Errorf("the mirrors are out of order:\n%s", hosts["docker.io"])
	}
	if only := f.Hosts(at, true)["_default"]; !strings.HasPrefix(only, `server = "https://all.example/v2"`) {
		t.Errorf("with no default endpoint:\n%s", only)
	}
	if got := fmt.Sprint(f.Auths()); got != "map[b.example:5000:{u 012345  }]" {
		t.Errorf("got %s", got)
	}
	answer := httptest.NewRecorder()
	f.ServeHTTP(answer, httptest.NewRequest(http.MethodHead, "/mirror/quay.io/0/team/app/manifests/v1?ns=quay.io", nil))
	if got := answer.Header().Get("Location"); got != "https://b.example:5000/v2/ours/app/manifests/v1?ns=quay.io" {
		t.Errorf("redirected to %q", got)
	}
}

func TestFaults(t *testing.T) {
	for text, want := range map[string]string{
		"mirrors: {a: {endpoints: [b]}}":                    "line 1: field endpoints not found",
		"mirrors: {../../etc: {}}":                          "not a registry's name",
		"mirrors: {a: {endpoint: ['https://u:hunter2@b']}}": "with its password under configs",
		"configs: {a: {auth: hunter2}}":                     "line 1: cannot unmarshal",
		"configs: {a: {tls: {cert_file: c}}}":               "go together",
	} {
		if _, err := Parse(text); !strings.Contains(fmt.Sprint(err), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestPeersComeFirstAndResolveNothing(t *testing.T) {
	f, err := Parse(example)
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range []File{f, {}} {
		f.Peers = true
		hosts := f.Hosts(netip.MustParseAddrPort("127.0.0.1:1"), true)
		for name, text := range hosts {
			if _, first, _ := strings.Cut(text, "[host."); !strings.HasPrefix(first, "\"http://127.0.0.1:1/mirror/_peers/v2\"]\noverride_path = true\ncapabilities = [\"pull\"]\n") {
				t.Errorf("%s:\n%s", name, text)
			}
		}
		if hosts["_default"] == "" {
			t.Error("a registry that the file does not name has no peers")
		}
	}
}
