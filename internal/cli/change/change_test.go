package change

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/spf13/cobra"

	"rove/internal/base/fault"
	"rove/internal/builtin/images/imageapi"
	"rove/internal/cli/command"
	"rove/internal/cluster"
	"rove/internal/mesh/remote"
	"rove/internal/mesh/wire"
	"rove/internal/node/upgrade/rollout"
)

type server struct{ wire.Mux[wire.None] }

func (s *server) Open(ctx context.Context) (net.Conn, error) {
	near, far := net.Pipe()
	go s.Serve(ctx, wire.None{}, far)
	return near, nil
}

func (s *server) run(t *testing.T, line string) (output string, status int) {
	var out bytes.Buffer
	root := command.Root(Commands(func(*cobra.Command) wire.Opener { return s })...)
	root.SetOut(&out)
	root.SetErr(&out)
	root.SetArgs(strings.Fields(line))
	err := root.ExecuteContext(t.Context())
	return fmt.Sprint(out.String(), err), fault.ExitStatus(err)
}

func report(stage rollout.Stage, state rollout.State, unanswered ...string) *rollout.Report {
	return &rollout.Report{ID: "r1", Stage: stage, Reason: "it \x1b[2Jcrashed", Nodes: []rollout.NodeReport{{Name: "a1", State: state}}, Unanswered: unanswered}
}

func TestHowFollowingAnUpgradeEnds(t *testing.T) {
	running := report(rollout.Running, rollout.Restarting)
	for name, c := range map[string]struct {
		// answers are nil for a server that is restarting. The last is repeated.
		answers []*rollout.Report
		status  int
		says    string
	}{
		"done":                {[]*rollout.Report{running, nil, nil, report(rollout.Blocked, rollout.Waiting), running, report(rollout.Done, rollout.Upgraded)}, 0, "is done: 1 of 1"},
		"off all along":       {[]*rollout.Report{report(rollout.Running, rollout.Waiting, "a1"), report(rollout.Blocked, rollout.Waiting, "a1")}, 0, "Did not answer: a1"},
		"silent in its turn":  {[]*rollout.Report{running, report(rollout.Blocked, rollout.Restarting, "a1")}, 1, "Did not answer: a1"},
		"stopped":             {[]*rollout.Report{running, report(rollout.Stopped, rollout.Failed)}, 1, "has stopped: it  [2Jcrashed"},
		"the server has gone": {[]*rollout.Report{running, nil}, 1, "goes on without this command"},
		"replaced":            {[]*rollout.Report{running, {ID: "r2", Stage: rollout.Done}}, 1, "another upgrade"},
	} {
		synctest.Test(t, func(t *testing.T) {
			s, answers := &server{}, c.answers
			wire.Handle(&s.Mux, rollout.Status, func(context.Context, wire.None, wire.None) (rollout.Report, error) {
				next := answers[0]
				answers = answers[min(1, len(answers)-1):]
				if next == nil {
					return rollout.Report{}, errors.New("starting")
				}
				return *next, nil
			})
			if output, status := s.run(t, "upgrade --watch"); status != c.status || !strings.Contains(output, c.says) {
				t.Errorf("%s: status %d, and:\n%s", name, status, output)
			}
		})
	}
}

func TestMistakes(t *testing.T) {
	for _, line := range []string{"upgrade", "upgrade file --cancel", "upgrade --status --dry-run", "upgrade file --timeout 1s", "upgrade file --sha256 12", "image delete", "node promote"} {
		if output, status := (&server{}).run(t, line); status != 2 {
			t.Errorf("%s: status %d, and: %s", line, status, output)
		}
	}
}

func TestChecksums(t *testing.T) {
	program, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		t.Fatal(err)
	}
	digester := cluster.NewDigester()
	_, _ = digester.Write(program)
	right, wrong := digester.Blob().Digest, cluster.DigestFromHex(strings.Repeat("0", 64))
	folder := t.TempDir()
	sums := fmt.Sprintf("%s  good\n%s *bad\n", right.Hex(), wrong.Hex())
	for name, content := range map[string][]byte{"good": program, "bad": program, "unlisted": program, sumsFile: []byte(sums)} {
		if err := os.WriteFile(filepath.Join(folder, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	files := http.FileServer(http.Dir(folder))
	plainHTTP, secure := httptest.NewServer(files), httptest.NewTLSServer(files)
	defer plainHTTP.Close()
	defer secure.Close()
	http.DefaultClient.Transport = secure.Client().Transport
	defer func() { http.DefaultClient.Transport = nil }()
	downloads := t.TempDir()
	t.Setenv("TMPDIR", downloads)

	for _, c := range []struct {
		place string
		sums  []cluster.Digest
		want  string
	}{
		{folder + "/good", nil, "checksum is right"},
		{folder + "/bad", nil, "not the expected one"},
		{folder + "/unlisted", nil, "No checksum was given"},
		{folder + "/good", []cluster.Digest{wrong}, "not the expected one"},
		{secure.URL + "/good?secret", nil, "checksum is right"},
		{secure.URL + "/bad", nil, "not the expected one"},
		{secure.URL + "/unlisted", nil, "does not list it"},
		{plainHTTP.URL + "/good", nil, "plain HTTP"},
		{plainHTTP.URL + "/bad", []cluster.Digest{wrong, right}, "checksum is right"},
		{plainHTTP.URL + "/absent?secret", []cluster.Digest{right}, "404"},
	} {
		var out bytes.Buffer
		s, err := openSource(t.Context(), &progress{out: &out, shown: map[string]line{}}, c.place, c.sums)
		if err == nil {
			if sent, _ := io.Copy(io.Discard, s.file); sent != int64(len(program)) {
				t.Errorf("%s: %d bytes would be sent", c.place, sent)
			}
			s.close()
		}
		left, _ := os.ReadDir(downloads)
		if got := fmt.Sprint(out.String(), err); !strings.Contains(got, c.want) || strings.Contains(got, "secret") || len(left) > 0 {
			t.Errorf("%s: want %q, got %s, and %v is left", c.place, c.want, got, left)
		}
	}
}

func FuzzFindSum(f *testing.F) {
	f.Add(strings.Repeat("aB", 32)+"  ./rove\r\n", "rove")
	f.Fuzz(func(t *testing.T, sums, name string) {
		if digest := findSum(strings.NewReader(sums), name); digest != "" && (!digest.Valid() || !strings.Contains(sums, name)) {
			t.Errorf("got %q", digest)
		}
	})
}

func TestANodeThatIsUpAndCannotTakeImagesIsAFailure(t *testing.T) {
	s := tally([]cluster.Image{{Name: "app"}}, []remote.Answer[[]imageapi.Holding]{
		{Node: remote.Node{Name: "old", Reached: true}, Err: wire.Refusal("it is an older version")},
		{Node: remote.Node{Name: "off"}, Err: wire.Refusal("it has no link")},
	})
	if got := fmt.Sprint(s.named(unable), s.Unanswered); got != "[old] [off]" || s.verdict() == nil {
		t.Errorf("got %s", got)
	}
}

func TestAnOlderCopyDoesNotCount(t *testing.T) {
	image := cluster.Image{Name: "app", Root: cluster.Blob{Digest: "new"}}
	holds := func(name string, digest cluster.Digest) remote.Answer[[]imageapi.Holding] {
		return remote.Answer[[]imageapi.Holding]{Node: remote.Node{Name: name}, Response: []imageapi.Holding{{Name: "app", Digest: digest, State: imageapi.Present}}}
	}
	s := tally([]cluster.Image{image}, []remote.Answer[[]imageapi.Holding]{holds("a1", "new"), holds("a2", "old"), {Node: remote.Node{Name: "a3"}, Err: io.EOF}})
	if got := fmt.Sprint(s.holders(), s.named(unheard), s.Unanswered); got != "[a1] [a2] [a3]" || s.verdict() == nil {
		t.Errorf("got %s", got)
	}
}
