package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rove/internal/base/datadir"
	"rove/internal/node/adminapi"
	"rove/test/lab"
	"rove/test/stage"
)

// keepReading reads through each node's balancer. The function that it returns stops, and gives the failures.
func keepReading(kubeconfig string, nodes []*stage.Node) func() (reads int, err error) {
	ctx, stop := context.WithTimeout(context.Background(), 10*time.Minute)
	counts, errs := make([]int, len(nodes)), make([]error, len(nodes))
	var wg sync.WaitGroup
	for i, n := range nodes {
		client := n.PatientClient(kubeconfig, "https://127.0.0.1:6444")
		wg.Go(func() {
			for ; ctx.Err() == nil && errs[i] == nil; time.Sleep(20 * time.Millisecond) {
				limit, cancel := context.WithTimeout(context.Background(), time.Minute)
				if _, err := client.CoreV1().Namespaces().Get(limit, "default", meta.GetOptions{}); err != nil {
					errs[i] = fmt.Errorf("through %s: %w", n.Name, err)
				}
				cancel()
				counts[i]++
			}
		})
	}
	return func() (reads int, _ error) {
		stop()
		wg.Wait()
		for _, count := range counts {
			reads += count
		}
		return reads, errors.Join(errs...)
	}
}

// upgrade restarts a node with another build, while no read through any other node may fail. It returns the new version.
func upgrade(app *stage.App, servers []*stage.Node, n *stage.Node, build string) (version string) {
	n.Helper()
	finish := keepReading(app.Admin.Read(stage.Kubeconfig), without(app.Nodes, n))
	n.Stop()
	version = n.Use(build).Version()
	n.Start().Until("to be ready on "+version, func(s adminapi.Status) bool { return s.Ready && s.Version == version })
	allReady(servers)
	reads, err := finish()
	n.Must(err)
	n.Logf("%s: %d reads, and none failed", n.Name, reads)
	return version
}

func TestLongRollingUpgrade(t *testing.T) {
	app, servers := fourNodes(lab.New(t))
	agent := app.Nodes[len(servers)]
	onAgent, onServer := app.Depend(agent, servers[0]), app.Depend(servers[1], agent)
	containers := stage.Steady(app.Nodes)
	for _, n := range app.Nodes {
		same(t, "the new version", upgrade(app, servers, n, "next/rove"), "v999.0.0")
	}
	onAgent.Undisturbed(everyCall...)
	onServer.Undisturbed(everyCall...)
	for _, n := range servers {
		has(t, n.Run("rove", "snapshot", "list"), "before-upgrade-"+n.Name)
	}
	app.Await()
	containers()
}

var writeFixture = flag.String("write-fixture", "", "write a data directory and a snapshot of the present format to this folder")

const fixtureToken = "a token for the fixtures only"

func makeFixture(l *lab.Lab, folder string) {
	n := stage.NewNode(l, "fixture", "10.1.0.10").Start("server", "--token", fixtureToken).Ready()
	n.Kubectl("create", "secret", "generic", "kept", "--from-literal", "answer=forty-two")
	n.Run("rove", "snapshot", "save", "--output", "/var/tmp/snapshot")
	n.Stop()
	// Without its last build, no limit on skew applies to it.
	n.Run("tar", "czf", "/var/tmp/data.tar.gz", "-C", stage.DataDir, "--exclude=build.json", "--exclude=*.tmp", "format", "node", "server")
	l.Must(os.MkdirAll(folder, 0o755))
	for _, name := range []string{"snapshot", "data.tar.gz"} {
		l.Must(os.WriteFile(folder+"/"+name, []byte(n.Read("/var/tmp/"+name)), 0o644))
	}
}

// What each format's release wrote has to open in every later one. The fixtures are never made again.
func TestEveryFormatOpens(t *testing.T) {
	l := lab.New(t)
	if *writeFixture != "" {
		makeFixture(l, *writeFixture)
		return
	}
	for format := 1; format <= datadir.Format; format++ {
		for i, name := range []string{"data.tar.gz", "snapshot"} {
			fixture, err := testdata.ReadFile(fmt.Sprintf("testdata/format%d/%s", format, name))
			l.Must(err)
			n := stage.NewNode(l, fmt.Sprint("format", format, "-", i), "10.1.0.30")
			if n.Write("/var/tmp/fixture", string(fixture)); name == "snapshot" {
				n.Run("rove", "snapshot", "restore", "/var/tmp/fixture", "--yes", "--token", fixtureToken)
			} else {
				n.Run("tar", "xzf", "/var/tmp/fixture", "-C", stage.DataDir)
			}
			n.Start("server").Ready()
			same(t, "the Secret", n.Kubectl("get", "secret", "kept", "-o", "go-template={{base64decode .data.answer}}"), "forty-two")
			if name != "snapshot" {
				has(t, n.Run("rove", "snapshot", "list"), "before-upgrade")
				refusesOtherVersions(n)
			}
			n.Crash()
		}
	}
}

func refusesOtherVersions(n *stage.Node) {
	n.Stop()
	n.Write(stage.DataDir+"/node/build.json", `{"kubernetes": "v1.30.0"}`)
	n.Start().Fails(1, "may not skip a minor version")
	n.Write(stage.DataDir+"/node/build.json", `{"kubernetes": "v1.999.0"}`)
	n.Start().Fails(1, "Kubernetes v1.999.0 wrote this data")
	n.Write(stage.DataDir+"/format", "999")
	n.Start().Fails(1, "has format 999", "run the newer rove")
}
