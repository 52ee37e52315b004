package e2e

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"rove/internal/base/fsutil"
	"rove/test/lab"
	"rove/test/stage"
)

// upstreamResult is a part of Ginkgo's report on one test.
type upstreamResult struct {
	ContainerHierarchyTexts           []string
	LeafNodeType, LeafNodeText, State string
	RunTime                           time.Duration
	Failure                           struct{ Message string }
}

func (r upstreamResult) name() string {
	return strings.Join(append(r.ContainerHierarchyTexts, r.LeafNodeText), " ")
}

// upstream runs upstream's suite on a server, and returns the tests that were not skipped.
func upstream(server *stage.Node, label string, args ...string) (results []upstreamResult, err error) {
	report := "/var/log/lab/" + label + ".json"
	run := server.Host.Start(append([]string{
		"upstream.test", "--provider=skeleton", "--kubeconfig=" + stage.Kubeconfig, "--disable-log-dump", "--ginkgo.no-color", "--ginkgo.json-report=" + report,
	}, args...)...)
	for !run.Exited() { // Ginkgo has a time limit of its own
		time.Sleep(time.Second)
	}
	var suites []struct{ SpecReports []upstreamResult }
	text, err := os.ReadFile(server.Path(report))
	if err := errors.Join(err, json.Unmarshal(text, &suites)); err != nil {
		return nil, fmt.Errorf("%w:\n%s", err, run.Output())
	}
	for _, r := range suites[0].SpecReports {
		if r.LeafNodeType == "It" && r.State != "skipped" {
			results = append(results, r)
		} else if r.State == "failed" {
			err = errors.Join(err, fmt.Errorf("%s: %.600s", r.LeafNodeType, r.Failure.Message))
		}
	}
	return results, err
}

// suite runs some of upstream's tests on two nodes. Those that an earlier run saw pass are not run again, until
// its file of results is deleted.
type suite struct {
	*testing.T
	server  *stage.Node
	path    string
	mu      sync.Mutex
	results map[string]upstreamResult
	batches int
}

var (
	focus   = flag.String("focus", "", "run only those of upstream's tests that match this too")
	backend = flag.String("backend", "vxlan", "the flannel-backend that upstream's tests run on")
)

func runSuite(t *testing.T, name string, selection ...string) {
	l := lab.New(t)
	server, agent := stage.NewNode(l, "server", "10.1.0.10"), stage.NewNode(l, "agent", "10.1.0.20")
	giveUpstreamImages(l, server, agent)
	push := mirrorUpstream(server, agent)
	agent.Join("agent", server.Start("server", "--flannel-backend", *backend)).Ready()
	push()
	planned, err := upstream(server.Ready(), "plan", append(selection, "--ginkgo.dry-run")...)
	l.Must(err)

	s := &suite{T: t, server: server, path: filepath.Join(lab.Bin(), name+"-"+*backend+"-results.json"), results: map[string]upstreamResult{}}
	if earlier, err := fsutil.Load[map[string]upstreamResult](s.path); err == nil {
		s.results = earlier
	}
	var together, alone []string
	for _, test := range planned {
		if name := test.name(); s.results[name].State == "passed" || !regexp.MustCompile(*focus).MatchString(name) {
			continue
		} else if strings.Contains(name, "[Serial]") || strings.Contains(name, "[Disruptive]") {
			alone = append(alone, name)
		} else {
			together = append(together, name)
		}
	}
	// Most of each test is waiting.
	s.run(together, 8)
	s.run(alone, 1)

	passed := 0
	for _, test := range planned {
		if r, ran := s.results[test.name()]; r.State == "passed" {
			passed++
		} else if ran || *focus == "" {
			t.Errorf("%s: %s: %.600s", cmp.Or(r.State, "skipped itself"), test.name(), r.Failure.Message)
		}
	}
	if t.Logf("%d of %d have passed; the results are in %s", passed, len(planned), s.path); len(planned) == 0 {
		t.Fail()
	}
}

func (s *suite) run(names []string, workers int) {
	var group errgroup.Group
	group.SetLimit(workers)
	// Neighbours are alike in how long they take, so each batch takes from all over.
	batches := make([][]string, min(len(names), max(workers, len(names)/8)))
	for i, name := range names {
		batches[i%len(batches)] = append(batches[i%len(batches)], "--ginkgo.focus="+regexp.QuoteMeta(name)+"$")
	}
	for _, batch := range batches {
		s.batches++
		label := fmt.Sprint("batch-", s.batches)
		group.Go(func() error {
			results, err := upstream(s.server, label, batch...)
			s.mu.Lock()
			defer s.mu.Unlock()
			for _, r := range results {
				s.results[r.name()] = r
			}
			return errors.Join(err, fsutil.Save(s.path, s.results))
		})
	}
	if err := group.Wait(); err != nil {
		s.Error(err)
	}
}

func TestUpstreamNetworkPolicy(t *testing.T) {
	runSuite(t, "network-policy", "--ginkgo.focus=Netpol", "--ginkgo.skip=SCTP")
}

func TestUpstreamConformance(t *testing.T) {
	runSuite(t, "conformance", `--ginkgo.focus=\[Conformance\]`)
}
