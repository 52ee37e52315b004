package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/spf13/cobra"

	"rove/internal/base/datadir"
	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/base/health"
	"rove/internal/cli/command"
	"rove/internal/cluster"
	"rove/internal/host/nodeip"
	"rove/internal/mesh/wire"
	"rove/internal/node/adminapi"
	"rove/internal/store/datastore"
	"rove/internal/store/snapshots"
)

// fakeNode is a data directory with a file of settings, and an admin socket that gives prepared answers.
type fakeNode struct {
	t     *testing.T
	dir   datadir.Dir
	calls wire.Mux[wire.None]
	// asked is the last request, as JSON.
	asked atomic.Value
}

func stoppedNode(t *testing.T) *fakeNode {
	t.Helper()
	dir, err := os.MkdirTemp("", "rove") // short enough for a socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	n := &fakeNode{t: t, dir: datadir.Dir(dir)}
	n.write("config.yaml", "")
	n.asked.Store("")
	return n
}

func runningNode(t *testing.T) *fakeNode {
	t.Helper()
	n := stoppedNode(t)
	if err := fsutil.MakeDir(filepath.Dir(n.dir.ControlSocket()), 0o700); err != nil {
		t.Fatal(err)
	}
	l, err := wire.ListenUnix("unix", n.dir.ControlSocket())
	if err != nil {
		t.Fatal(err)
	}
	go wire.Serve(t.Context(), l, func(conn net.Conn) { n.calls.Serve(t.Context(), wire.None{}, conn) })
	return n
}

func (n *fakeNode) write(name, text string) {
	n.t.Helper()
	if err := fsutil.Write(filepath.Join(string(n.dir), name), []byte(text), fsutil.Private); err != nil {
		n.t.Fatal(err)
	}
}

// answers makes the node give these responses in turn, and then stay with the last.
func answers[Request, Response any](n *fakeNode, method wire.Method[Request, Response], responses ...Response) {
	var calls atomic.Int64
	wire.Handle(&n.calls, method, func(_ context.Context, _ wire.None, request Request) (Response, error) {
		text, err := json.Marshal(request)
		n.asked.Store(string(text))
		return responses[min(int(calls.Add(1)), len(responses))-1], err
	})
}

// outcome is what a command did. Its stderr includes its error.
type outcome struct {
	status         int
	stdout, stderr string
}

// run runs a command line, in which $DIR is the data directory.
func (n *fakeNode) run(line string) outcome {
	var stdout, stderr strings.Builder
	root := newRoot()
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	root.SetArgs(joinSwitches(strings.Fields(strings.ReplaceAll(line+" --data-dir $DIR --config $DIR/config.yaml", "$DIR", string(n.dir)))))
	err := root.ExecuteContext(n.t.Context())
	if err != nil && !errors.Is(err, command.ErrReported) {
		fmt.Fprint(&stderr, err)
	}
	return outcome{fault.ExitStatus(err), stdout.String(), stderr.String()}
}

func TestCommandsAskAndReport(t *testing.T) {
	n := runningNode(t)
	n.write("secret", "new-secret\r\n")
	answers(n, adminapi.CreateToken, adminapi.NewToken{TokenEntry: adminapi.TokenEntry{ID: "abc"}, Token: "T", Server: "https://s1:6443"})
	answers(n, adminapi.ListTokens, []adminapi.TokenEntry{{ID: "abc", Description: "<shed>"}})
	answers(n, adminapi.DeleteToken, wire.None{})
	answers(n, adminapi.RotateToken, adminapi.Rotation{Old: "OLD", New: "NEW"})
	answers(n, adminapi.RemoveNode, wire.None{})
	answers(n, adminapi.Hint, "s2", "")
	answers(n, adminapi.RotateCertificates, wire.None{})
	answers(n, adminapi.GetKubeconfig, adminapi.Kubeconfig{Text: "the text", Server: "10.0.0.1:6443"}, adminapi.Kubeconfig{Text: "the text", Lasts: true})
	answers(n, adminapi.SaveSnapshot, snapshots.Saved{Locations: []string{"/here", "s3://there"}})
	answers(n, adminapi.DeleteSnapshot, []string{"/here"})
	answers(n, adminapi.ListSnapshots, []snapshots.Info{{Name: "a", Token: "NEW", CurrentToken: true}, {Name: "b"}})
	t.Chdir(string(n.dir))
	for _, row := range []struct{ line, asked, stdout, stderr string }{
		// What goes to stdout can be run, or saved as a file.
		{"token create", `"ttl":86400000000000`, "rove agent --server https://s1:6443 --token T\n", "Token abc expires: never"},
		{"token create --ttl 0 -o json", `"ttl":0`, `"token": "T"`, ""},
		{"token list", "", "ID   EXPIRES  DESCRIPTION\nabc  never    <shed>\n", ""},
		{"token list -o json", "", `"description": "<shed>"`, ""},
		{"token delete abc", `"abc"`, "abc is deleted", ""},
		{"token rotate --new-token-file secret", `"new-secret"`, "NEW", ""},
		{"node remove a1", `"a1"`, "a1 is removed", ""},
		{"peer hint 10.0.0.2", `["10.0.0.2:6443"]`, "Found s2", ""},
		{"peer hint https://[fd00::2]:7443", `["[fd00::2]:7443"]`, "has not joined yet", ""},
		{"certificate rotate", "", "certificates are new", ""},
		{"kubeconfig", `""`, "the text", "warning: 10.0.0.1:6443 is where this server is now"},
		{"kubeconfig --server api.example", `"api.example:6443"`, "the text", ""},
		{"snapshot save --output relative", `"$DIR/relative"`, "Saved /here\nSaved s3://there\n", ""},
		{"etcd-snapshot save --dir relative", `"$DIR/relative"`, "Saved /here", ""},
		{"snapshot delete a", `"a"`, "Deleted /here\n", ""},
		{"snapshot ls", "", "NEW (current)", ""},
		{"snapshot list", "", "(damaged)", ""},
	} {
		got := n.run(row.line)
		asked := strings.ReplaceAll(n.asked.Load().(string), string(n.dir), "$DIR")
		if got.status != 0 || !strings.Contains(asked, row.asked) || !strings.Contains(got.stdout, row.stdout) ||
			!strings.Contains(got.stderr, row.stderr) || (got.stderr == "") != (row.stderr == "") {
			t.Errorf("%s asked %s, and got %+v", row.line, asked, got)
		}
	}
}

func TestMistakesAndFailuresHaveTheirStatus(t *testing.T) {
	n := stoppedNode(t)
	n.write("empty", "\n")
	for _, row := range []struct {
		line   string
		status int
		says   string
	}{
		{"status", 1, "rove is not running in"},
		{"node remove a1", 1, "rove is not running in"},
		{"certificate check", 1, "no certificate can be read"},
		{"status -o yaml", 2, "write text or json"},
		{"node remove", 2, "0 arguments were given"},
		{"token create hunter2", 2, "1 arguments were given"},
		{"token create --ttl -1h", 2, "cannot be negative"},
		{"token rotate --new-token-file $DIR/empty", 2, "is empty"},
		{"token rotate --new-token hunter2 --new-token-file $DIR/empty", 1, "new-token-file"},
		{"peer hint ftp://a", 2, "rove peer hint --help"},
		{"config check --role master", 2, "server or agent"},
		{"config check --node-lable a=b", 2, "node-label"},
		{"config check --node-taint a=b", 2, "key=value:effect"},
		{"config check --cluster-cidr 10.43.0.0/16", 2, "10.43.0.0/16"},
	} {
		got := n.run(row.line)
		if got.status != row.status || got.stdout != "" || !strings.Contains(got.stderr, row.says) || strings.Contains(got.stderr, "hunter2") {
			t.Errorf("%s: got %+v", row.line, got)
		}
	}
}

func TestStatusIsPrintedThoughTheNodeIsNotReady(t *testing.T) {
	n := runningNode(t)
	addr := netip.MustParseAddr
	answers(n, adminapi.GetStatus, adminapi.Status{
		Cluster: "c1", Node: adminapi.Node{Name: "s1", ID: "id", Role: cluster.Server},
		Address: nodeip.Choice{Addr: addr("10.0.0.1"), Interface: "eth0", Reason: "why"},
		Peers: []adminapi.Peer{
			{Node: adminapi.Node{Name: "s2", Role: cluster.Server}, Address: addr("10.0.0.2"), State: adminapi.Lost},
			{Node: adminapi.Node{Name: "a1", Role: cluster.Agent}, Address: addr("10.0.0.3"), Via: addr("10.9.0.1"), State: adminapi.Linked},
		},
		Datastore: &datastore.Status{Kind: "etcd", Members: []datastore.EtcdMember{
			{Name: "s1", ID: "1", State: datastore.Voter, Reachable: true}, {Name: "s2", ID: "2", State: datastore.Voter},
		}},
		Conditions: []health.Condition{{Message: "it is down", Remedy: "start it"}},
	})
	const want = `Node       s1, server id: not ready
Cluster    c1
Address    10.0.0.1 on eth0: why
Datastore  etcd, with no quorum

PEER  ROLE    ADDRESS   STATE
s2    server  10.0.0.2  lost
a1    agent   10.0.0.3  linked through 10.9.0.1

MEMBER  ID  STATE
s1      1   voter
s2      2   voter, unreachable

 ! it is down
   → start it
`
	if got := n.run("status"); got != (outcome{1, want, ""}) {
		t.Errorf("got %d and:\n%s%s", got.status, got.stdout, got.stderr)
	}
}

func TestStatusWaits(t *testing.T) {
	n := runningNode(t)
	answers(n, adminapi.GetStatus, adminapi.Status{}, adminapi.Status{Ready: true})
	if got := n.run("status --wait 1m -o json"); got.status != 0 || !strings.Contains(got.stdout, `"ready": true`) {
		t.Errorf("got %+v", got)
	}
}

func TestDamagedCertificateFailsTheCheck(t *testing.T) {
	n := stoppedNode(t)
	n.write("agent/kubelet.pem", "half")
	if got := n.run("certificate check"); got.status != 1 || !strings.Contains(got.stdout, "is damaged") {
		t.Errorf("got %+v", got)
	}
}

func TestConfigShow(t *testing.T) {
	n := stoppedNode(t)
	n.write("config.yaml", "node-label: [a=1]\ntoken: hunter2-hunter2-hunter2")
	const line = "config show --debug true --node_label b=2"
	var shown map[string]shownSetting
	asJSON, asText := n.run(line+" -o json"), n.run(line)
	if err := json.Unmarshal([]byte(asJSON.stdout), &shown); err != nil {
		t.Fatalf("%+v: %v", asJSON, err)
	}
	if got := fmt.Sprint(shown["debug"].Value, shown["node-label"].Value, shown["node-taint"], shown["node-iface"]); got != "true [a=1 b=2] {[] default} {<nil> default}" {
		t.Errorf("got %s", got)
	}
	if !strings.Contains(asText.stdout, "a=1,b=2") || strings.Contains(fmt.Sprint(asJSON, asText), "hunter2") {
		t.Errorf("got %+v", asText)
	}
}

func TestSecretsAreBlottedOutOfTheArguments(t *testing.T) {
	const line = "server --token abc -t abc --agent_token=abc --new-token abc --s3-secret-key abc --token-file abc --node-name abc --token"
	args := strings.Fields(strings.Clone(line)) // in memory that can be written
	if got := hideSecrets(args); !slices.Equal(got, strings.Fields(line)) {
		t.Errorf("the copy is %s", got)
	}
	if got := strings.Join(args, " "); got != "server --token *** -t *** --agent_token=*** --new-token *** --s3-secret-key *** --token-file abc --node-name abc --token" {
		t.Errorf("others see %s", got)
	}
}

func TestOnlyYesConfirms(t *testing.T) {
	const padded = " yes\r\n"
	for input, want := range map[string]bool{"yes\n": true, padded: true, "yes": true, "y\n": false, "\nyes\n": false, "": false} {
		cmd := &cobra.Command{}
		cmd.SetContext(t.Context())
		cmd.SetIn(strings.NewReader(input))
		cmd.SetOut(&strings.Builder{})
		if command.Confirmed(cmd, "") != want {
			t.Errorf("%q: want %v", input, want)
		}
	}
}
