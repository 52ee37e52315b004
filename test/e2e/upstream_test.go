package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"rove/test/lab"
	"rove/test/stage"
)

// agnhost is the image that upstream's tests ask for. The lab makes it from the module's own source.
const agnhost = "registry.k8s.io/e2e-test-images/agnhost:2.66.1"

// upstreamResult is a part of Ginkgo's report on one test.
type upstreamResult struct {
	ContainerHierarchyTexts           []string
	LeafNodeType, LeafNodeText, State string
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
		}
	}
	return results, nil
}

func TestUpstreamNetworkPolicy(t *testing.T) {
	l := lab.New(t)
	server := stage.NewNode(l, "server", "10.1.0.10").Give(agnhost, "agnhost").Start("server")
	stage.NewNode(l, "agent", "10.1.0.20").Give(agnhost, "agnhost").Join("agent", server).Ready()
	planned, err := upstream(server.Ready(), "plan", "--ginkgo.dry-run", "--ginkgo.focus=Netpol", "--ginkgo.skip=SCTP")
	l.Must(err)

	// Most of each test is waiting for calls that are meant to time out.
	const shards = 3
	var focus [shards][]string
	for i, test := range planned {
		focus[i%shards] = append(focus[i%shards], "--ginkgo.focus="+regexp.QuoteMeta(test.name())+"$")
	}
	var wg sync.WaitGroup
	var passed atomic.Int32
	for i := range shards {
		wg.Go(func() {
			results, err := upstream(server, fmt.Sprint("shard-", i), focus[i]...)
			if err != nil {
				t.Error(err)
			}
			for _, r := range results {
				if r.State == "passed" {
					passed.Add(1)
				} else {
					t.Errorf("%s: %s: %s", r.State, r.name(), r.Failure.Message)
				}
			}
		})
	}
	wg.Wait()
	if t.Logf("%d of %d passed", passed.Load(), len(planned)); int(passed.Load()) != len(planned) || len(planned) == 0 {
		t.Fail()
	}
}
