// Package imports holds the rules for what may import what.
package imports

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const (
	serverCode = `^(k8s\.io/(kubernetes|apiserver|kubectl)|go\.etcd\.io/etcd/(server|etcdutl)|github\.com/(coredns|k3s-io/kine)|helm\.sh|sigs\.k8s\.io/metrics-server|` +
		`github\.com/containerd/containerd/v2/(cmd|internal/cri))(/|$)`
	packed    = `cmd/rove-(store|kubernetes|containerd|network|tools)`
	decisions = `^rove/internal/(host/nodeip|mesh/(addrbook|beacon|join/election)|cluster(/pki|/token)?|builtin/dns|config/dsn|store/etcd/membership)$`
)

var rules = []struct {
	// No package that matches from, and not except, may import one that matches to.
	from, except, to string
	// deep also covers what is imported indirectly, and by tests.
	deep   bool
	reason string
}{
	{
		from: `^rove/`, except: `^rove/(` + packed + `$|internal/upstream/|test/race|test/coredns)`, to: serverCode, deep: true,
		reason: "server code takes ten minutes to compile, and tests of rove's own logic must not wait for it",
	},
	{
		from: `^rove/`, except: `^rove/(` + packed + `|test/race|test/coredns)$`, to: `^rove/internal/upstream/`,
		reason: "rove's own process and its commands must not pay for the initialisers of upstream's programs",
	},
	{
		from: `^rove/internal/upstream/`, to: `^rove/internal/(config|cluster|kube/component|node)$`,
		reason: "adapters hold no policy",
	},
	{
		from: `^rove/`, except: `^rove/internal/cli$`, to: `^rove/internal/node$`,
		reason: "only a command starts the daemon",
	},
	{
		from: decisions, to: `^(os|os/exec|syscall|net/http|crypto/tls|k8s\.io/client-go/.*|.*/netlink|rove/internal/(mesh(/wire|/link)?|host/netmon|base/fsutil))$`,
		reason: "decisions touch no network, disk or process, so they can be tested as values",
	},
	{
		from: `^rove/internal/(mesh(/.*)?|builtin/podnet)$`, to: `^(k8s\.io/client-go|go\.etcd\.io)/`, deep: true,
		reason: "nodes have to find each other while the API and etcd are down",
	},
	{
		from: `^rove/cmd/rove-client$`, to: `^(k8s\.io/client-go/kubernetes|rove/internal/(config|mesh|kube))$|/netlink$`, deep: true,
		reason: "the client has to stay small, and to build for macOS and Windows",
	},
	{
		from: `^rove/(cmd|internal)/`, to: `^rove/test/`, deep: true,
		reason: "the product does not depend on its lab",
	},
}

func TestImportRules(t *testing.T) {
	list := exec.Command("go", "list", "-test", "-f", `{{.ImportPath}}|{{join .Imports ","}}|{{join .Deps ","}}`, "rove/...")
	output, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	// A package that is compiled for a test is listed as "path [path.test]".
	lines := strings.Fields(regexp.MustCompile(` \[[^]]*]`).ReplaceAllString(string(output), "@test"))
	for _, rule := range rules {
		from, except, to := regexp.MustCompile(rule.from), regexp.MustCompile(rule.except), regexp.MustCompile(rule.to)
		covered := 0
		for _, line := range lines {
			fields := strings.Split(line, "|")
			name, forTest := strings.CutSuffix(fields[0], "@test")
			if !from.MatchString(name) || rule.except != "" && except.MatchString(name) || !rule.deep && (forTest || strings.HasSuffix(name, ".test")) {
				continue
			}
			covered++
			imported := fields[1]
			if rule.deep {
				imported = fields[2]
			}
			paths := strings.Split(strings.ReplaceAll(imported, "@test", ""), ",")
			if i := slices.IndexFunc(paths, to.MatchString); i >= 0 {
				t.Errorf("%s imports %s, but %s", name, paths[i], rule.reason)
			}
		}
		if covered == 0 {
			t.Errorf("no package is covered by the rule that %s", rule.reason)
		}
	}
}
