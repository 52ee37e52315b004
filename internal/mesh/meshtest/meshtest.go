// Package meshtest runs clusters in one process, with no root: real joins, TLS links, gossip and beacons, on a
// simulated network and under a simulated clock. Scenarios are text in the format of
// github.com/cockroachdb/datadriven, and go test -rewrite fills in their results.
//
// Time passes only in "after", and for a moment after each command. Every LAN is a /24. The commands are:
//
//	server NAME ADDRESS                     start a server that enrols through the datastore, as the first does
//	server NAME ADDRESS via=HOST [token=T]  start a server that joins through HOST
//	agent NAME ADDRESS via=HOST [token=T]   start an agent
//	stop MACHINE...                         end rove there
//	start MACHINE...                        start it, or restart it
//	move MACHINE=ADDRESS...                 renumber machines, running or not
//	dns HOST=ADDRESS...                     make names resolve
//	partition MACHINE...                    cut these off from all others
//	heal                                    end every partition
//	hint MACHINE HOST                       as rove peer hint
//	remove MACHINE...                       remove the nodes from the roster
//	churn COUNT                             admit and remove so many agents, which never run
//	disable ADDON, enable ADDON             as a server that starts with that setting
//	copy-disk MACHINE COPY                  keep a copy of a disk
//	revert-disk MACHINE COPY                stop a machine, and put a copy back
//	clone MACHINE ADDRESS COPY              start a new machine from a copy
//	copy-datastore COPY                     keep a copy of the datastore
//	revert-datastore COPY                   put it back
//	after DURATION                          wait, and list whom each machine is linked to, or why it has stopped
//	conditions MACHINE                      list its conditions
//	peers MACHINE                           list its address book
//	disabled MACHINE                        list the add-ons that it takes to be disabled
//	roster                                  list the members, and count the removals that the roster names
package meshtest

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/datadriven"

	"rove/internal/cluster"
)

// The cluster's tokens.
const (
	serverSecret = "server-secret"
	agentSecret  = "agent-secret"
)

// moment passes after each command, so that no two happen at the same time.
const moment = time.Millisecond

// Run runs the scenario at path, or each one in that folder. Nodes' logs are shown if it fails.
func Run(t *testing.T, path string) {
	t.Helper()
	record, err := cluster.NewRecord(cluster.Settings{}, serverSecret, agentSecret)
	if err != nil {
		t.Fatal(err)
	}
	datadriven.Walk(t, path, func(t *testing.T, path string) {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t, record, slog.New(slog.NewTextHandler(t.Output(), nil)))
			defer w.close()
			datadriven.RunTest(t, path, func(_ *testing.T, d *datadriven.TestData) string {
				defer pass(moment)
				return w.do(command{t, d})
			})
		})
	})
}

// pass lets time go by, and returns once every node is idle.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}
