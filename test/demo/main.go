// Demo starts three servers and an agent in the lab, deploys an application, gives every machine a new
// address, and times the recovery.
package main

import (
	"fmt"
	"log"
	"os"
	"slices"
	"time"

	"rove/test/lab"
	"rove/test/stage"
)

func main() {
	lab.Main()
	if err := lab.Usable(); err != nil {
		log.Fatal("this machine cannot host the lab: ", err)
	}
	s := &show{}
	defer s.end()
	l := lab.New(s)

	fmt.Println("Starting three servers and an agent, on hosts that have no way out of this machine.")
	began := time.Now()
	first := stage.NewNode(l, "s1", "10.1.0.11").Start("server")
	nodes := []*stage.Node{
		first,
		stage.NewNode(l, "s2", "10.1.0.12").Join("server", first),
		stage.NewNode(l, "s3", "10.1.0.13").Join("server", first),
		stage.NewNode(l, "a1", "10.1.0.21").Join("agent", first),
	}
	for _, n := range nodes {
		n.Ready()
	}
	first.Voters("s1", "s2", "s3")
	app := stage.Deploy(nodes...)
	timed("an application runs on all four", time.Since(began))
	printNodes(first)

	fmt.Println("Moving every machine to 192.168.77.0/24 at once. Nobody tells rove.")
	steady, verify := stage.Steady(nodes, "etcd", "kube-apiserver"), stage.KeepWriting(nodes[:3]...)
	moves := stage.Moves{}
	for i, n := range nodes {
		moves[n] = fmt.Sprint("192.168.77.", 140-7*i)
	}
	moves.Running()
	recovery := app.Recover(nodes[:3]...)
	timed("pods reach each other", recovery.Traffic)
	timed("every server takes writes", recovery.Writes)
	timed("Nodes, DNS, exec and calls to the API are right", recovery.Everything)
	for _, n := range nodes {
		n.Ready()
	}
	steady()
	fmt.Printf(" ✓ no container, etcd or API server restarted, and all %d acknowledged writes are there\n", verify(first))
	printNodes(first)
}

func timed(what string, took time.Duration) { fmt.Printf(" ✓ %4.1f s  %s\n", took.Seconds(), what) }

func printNodes(n *stage.Node) {
	columns := `NAME:.metadata.name,ADDRESS:.status.addresses[0].address,READY:.status.conditions[?(@.type=="Ready")].status`
	fmt.Printf("\n%s\n\n", n.Kubectl("get", "nodes", "-o", "custom-columns="+columns))
}

// show is a lab.T for a program.
type show struct {
	cleanups []func()
	failed   bool
}

func (*show) Name() string                    { return "demo" }
func (*show) Helper()                         {}
func (*show) Logf(format string, args ...any) { fmt.Printf("   ("+format+")\n", args...) }
func (s *show) Failed() bool                  { return s.failed }
func (s *show) Cleanup(f func())              { s.cleanups = append(s.cleanups, f) }

func (s *show) Fatalf(format string, args ...any) {
	s.Logf(format, args...)
	s.failed = true
	s.end()
	os.Exit(1)
}

func (s *show) end() {
	cleanups := s.cleanups
	s.cleanups = nil
	for _, cleanup := range slices.Backward(cleanups) {
		cleanup()
	}
}
