package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"rove/internal/mesh/report"
	"rove/test/lab"
	"rove/test/stage"
)

func TestLongSeeAndHistory(t *testing.T) {
	l := lab.New(t)
	stage.Routed(l)
	servers := fresh(l, 3)
	s1, s2, s3 := servers[0].Start("server", "--disable", "metrics-server,traefik"), servers[1], servers[2]
	s2.Join("server", s1, "--disable-agent")
	s3.Join("server", s1, "--disable-agent")
	s1.Voters("s1", "s2", "s3")
	a1 := stage.NewNode(l, "a1", "10.1.0.21").Join("agent", s1).Ready()
	d := desk{stage.NewLaptop(l, "")}
	d.Connect("net3", "10.3.0.5")
	d.Use(s1.Ready().Run("rove", "kubeconfig"))

	alone(l, "status covers every node", func(t *testing.T) {
		output, err := d.rove("status", "--all", "--wait", "100s")
		l.Must(err)
		t.Log("\n" + output)
		has(t, output, "4 of 4 nodes ready", "tolerates 1 failure", "10.1.0.21", "1 vxlan")
		has(t, s2.Run("rove", "status", "--node", "a1"), "a1, agent")
	})
	alone(l, "the doctor examines every node", func(*testing.T) {
		d.shows("doctor --all", "or pods on a1, s1, s2, s3")
	})
	alone(l, "logs come from any node", func(t *testing.T) {
		d.shows("logs rove --node a1", "component=kubelet")
		refused(t, errorOf(d.rove("logs", "etcd", "--node", "a1")), "has no log of", "kubelet")
		has(t, a1.Run("rove", "logs", "rove"), "chose an address")
	})
	alone(l, "every server's snapshots are listed", func(t *testing.T) {
		s2.Run("rove", "snapshot", "save")
		s3.Run("rove", "snapshot", "save")
		has(t, s1.Run("rove", "snapshot", "list"), "on-demand-s2-", "on-demand-s3-")
		d.shows("snapshot list", "on-demand-s2-", "on-demand-s3-")
	})
	alone(l, "each prints JSON", func(t *testing.T) {
		for _, line := range []string{"status --all", "doctor --node a1", "logs rove --tail 1", "snapshot list", "history", "access list"} {
			output, err := d.rove(strings.Fields(line + " -o json")...)
			same(t, fmt.Sprint("JSON from ", line, ": ", output, err), json.Valid([]byte(output)), true)
		}
	})
	alone(l, "an agent says where to go", func(t *testing.T) {
		for _, line := range []string{"status --all", "doctor --all", "logs etcd --node s1", "history", "snapshot list", "kubectl get nodes"} {
			_, err := a1.Try(strings.Fields("rove " + line)...)
			refused(t, err, "this node is an agent", "run the command on a server")
			same(t, "word of localhost", strings.Contains(err.Error(), "localhost"), false)
		}
		has(t, a1.Run("rove", "history", "--local"), "started on a1")
		l.Must(inOrder(a1.Process.Output(), `(?m)^\w{3} [ \d]\d \d\d:\d\d:\d\d  ✓ Ready`))
	})

	var leader *stage.Node
	step(l, "a night passes", func(t *testing.T) {
		watcher := d.Host.Start(d.AsUser("rove", "status", "--all", "--watch")...)
		follower := d.Host.Start(d.AsUser("rove", "logs", "rove", "--node", "a1", "-f")...)
		l.Eventually("the log", says("level=", printed(follower)))
		l.Eventually("the watch", says("10.1.0.21", printed(watcher)))
		a1.MoveTo("net2", "10.2.0.21")
		l.Eventually("the log to follow the move", says("to=10.2.0.21", printed(follower)))
		l.Eventually("the watch to follow it", says("10.2.0.21", printed(watcher)))
		same(t, "the watch's exit status", watcher.End(syscall.SIGINT), 0)
		same(t, "the log's", follower.End(syscall.SIGINT), 0)

		status, err := s1.Status()
		l.Must(err)
		leader = map[string]*stage.Node{"s1": s1, "s2": s2, "s3": s3}[status.Datastore.Leader]
		witness := map[bool]*stage.Node{true: s2, false: s1}[leader == s1]
		tells := func(text string) { l.Eventually(text, says(text, outputOf(witness, "rove", "history", "--local"))) }
		leader.Patch("eth0", "")
		tells("lost the link to " + leader.Name)
		tells("now leads etcd")
		leader.Patch("eth0", "lan")
		tells("the link to " + leader.Name + " is back")
		s1.Voters("s1", "s2", "s3")

		a1.Crash()
		d.shows("status --all", "a1 did not answer", "rove node remove a1", "exit status 1")
		l.Eventually("every server to note that", func() error {
			history, _ := d.rove("history")
			return inOrder(history, "a1 moved from 10.1.0.21 to 10.2.0.21", `s1,s2,s3 +outage +! lost the link to a1`)
		})
		has(t, s1.Run("sh", "-c", "rove history 2>&1"), "warning: a1 did not answer")
		a1.PowerOn("net4", "10.4.0.21").Ready()
		has(t, a1.Run("rove", "stop"), "Stopped the rove in", "pods keep running")
		has(t, a1.Run("rove", "stop"), "No rove runs")
		a1.Start().Ready()
	})
	alone(l, "the history tells it in order", func(t *testing.T) {
		var output string
		l.Eventually("the history", func() (err error) {
			if output, err = d.rove("history"); err != nil {
				return err
			}
			return inOrder(output, `started on s1`, `a1 \(\w+\) joined as an agent`, `saved the snapshot \S+on-demand-s3`,
				`4 nodes +move +a1 moved from 10.1.0.21 to 10.2.0.21`, `now leads etcd`, `the link to `+leader.Name+` is back`,
				`s1,s2,s3 +outage +! lost the link to a1`, `started on a1, after a reboot with no shutdown`, `a1 moved from 10.2.0.21 to 10.4.0.21`,
				`rove stopped on a1`, `(?m)started on a1$`)
		})
		t.Log("\n" + output)
		same(t, "the lines about a1's join", strings.Count(output, "joined as an agent"), 1)
		var history report.History
		l.Must(json.Unmarshal([]byte(s3.Run("rove", "history", "--kind", "move", "-o", "json")), &history))
		same(t, "the moves", len(history.Events), 2)
	})
	alone(l, "all of it works with no API and no quorum", func(*testing.T) {
		s2.Crash()
		s3.Crash()
		d.shows("status --all", "with no quorum", "s2 did not answer", "s3 did not answer", "10.4.0.21")
		d.shows("doctor --all", "s1: no-quorum", "a1: unreachable", "s2 did not answer")
		d.shows("logs etcd --tail 1", `"level"`)
		d.shows("history", "etcd has no leader")
	})
	alone(l, "uninstalling prints only its steps, and leaves no history", func(t *testing.T) {
		a1.Stop()
		output := a1.Run("sh", "-c", "rove uninstall --yes --force --purge 2>&1")
		has(t, output, "rove node remove a1")
		for line := range strings.Lines(output) {
			same(t, "a step or a warning: "+line, strings.HasPrefix(strings.TrimSpace(line), "✓") || strings.HasPrefix(strings.TrimSpace(line), "!"), true)
		}
		refused(t, errorOf(a1.Try("ls", stage.DataDir)), "No such file")
	})
}
