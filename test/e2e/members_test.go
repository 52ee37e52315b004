package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rove/internal/base/failpoint"
	"rove/internal/base/health"
	"rove/internal/node/adminapi"
	"rove/internal/store/datastore"
	"rove/test/lab"
	"rove/test/stage"
)

func oneCluster(t *testing.T, servers []*stage.Node) {
	t.Helper()
	allReady(servers)
	racers := 0
	for _, s := range servers {
		same(t, s.Name+"'s token", s.Token(), servers[0].Token())
		racers += strings.Count(s.Process.Output(), "Created cluster")
	}
	same(t, "servers that created a cluster", racers, 1)
}

func TestLongBootstrapExpect(t *testing.T) {
	line := []string{"server", "--token", sharedSecret, "--bootstrap-expect", "3", "--server", "10.1.0.11,10.1.0.12,10.1.0.13"}
	t.Run("together", func(t *testing.T) {
		servers := newServers(lab.New(t))
		for _, s := range servers {
			s.Start(line...)
		}
		oneCluster(t, servers)
	})
	// Whichever server gets that far is killed, and comes back at an address that no command line names.
	for _, point := range []string{"election/voted", "election/won", "bootstrap/inserted"} {
		t.Run(point, func(t *testing.T) {
			l := lab.New(t)
			servers := newServers(l)
			for i, s := range servers {
				if point != "election/voted" || i == 1 {
					s.Env = []string{failpoint.Variable + "=" + point}
				}
				s.Start(line...)
			}
			var dead *stage.Node
			l.Eventually("a server to be killed", func() error {
				if i := slices.IndexFunc(servers, func(s *stage.Node) bool { return s.Process.Exited() }); i >= 0 {
					dead = servers[i]
					return nil
				}
				return os.ErrNotExist
			})
			dead.Crash()
			dead.Env = nil
			dead.PowerOn("lan", "10.1.0.99")
			oneCluster(t, servers)
		})
	}
}

func TestClusterInit(t *testing.T) {
	servers := newServers(lab.New(t))
	line := []string{"server", "--token", sharedSecret, "--server", "10.1.0.11,10.1.0.12,10.1.0.13"}
	servers[2].Start(line...).Reports(health.Joining, "waiting for a server")
	servers[0].Start(append(line, "--cluster-init", "--cluster-domain", "inherited.test")...).Ready()
	servers[1].Start(append(line, "--cluster-init")...)
	oneCluster(t, servers)
	has(t, servers[0].Process.Output(), "--bootstrap-expect is safer")
	has(t, servers[1].Read(stage.DataDir+"/agent/Corefile"), "inherited.test")
}

func TestLongCopiedServerDisks(t *testing.T) {
	l := lab.New(t)
	servers := threeServers(l)
	unchanged, verify := sameMembers(servers), stage.KeepWriting(servers[:2]...)
	steady := stage.Steady(servers[:2], "etcd")
	silent := func(n *stage.Node) {
		log, _ := os.ReadFile(n.Disk(stage.DataDir + "/logs/etcd.log"))
		if strings.Contains(string(log), "peer became active") {
			l.Fatalf("%s's etcd reached a peer", n.Name)
		}
	}
	clone, backup := stage.NewNode(l, "clone", "10.1.0.40"), stage.NewNode(l, "backup", "")
	cloneDisk(servers[2], clone)
	cloneDisk(servers[2], backup)
	unchanged() // frozen for the copies, it may have lost its links, and a clone would then look like a move

	step(l, "a clone", func(*testing.T) {
		clone.Start(servers[2].Args...).Fails(1, "this disk is a clone of s3")
		silent(clone)
		unchanged()
	})

	step(l, "a disk that was rolled back", func(*testing.T) {
		// It restarts, and is then put back to before that.
		servers[2].Stop()
		servers[2].Start().Ready()
		unchanged()
		servers[2].Stop()
		cloneDisk(backup, servers[2])
		consoleSays(servers[2].Start(), "former data is set aside")
		allReady(servers)
	})

	step(l, "a wiped server takes its name back", func(t *testing.T) {
		old := servers[0].Kubectl("get", "node", "s3", "-o", "jsonpath={.metadata.uid}")
		servers[2].Stop()
		servers[2].Run("rove", "reset", "--identity")
		servers[2].Start()
		allReady(servers)
		if servers[0].Kubectl("get", "node", "s3", "-o", "jsonpath={.metadata.uid}") == old {
			t.Fatal("the wiped server kept its old Node")
		}
		steady()
		verify(servers[2])
	})
}

func TestLongRemoveAndReset(t *testing.T) {
	l := lab.New(t)
	servers := newServers(l)
	s1, s2, s3 := servers[0], servers[1], servers[2]
	s1.Start("server").Ready()

	step(l, "a learner that cannot start lets the next go ahead", func(*testing.T) {
		stuck := stage.NewNode(l, "stuck", "10.1.0.14").Join("server", s1, "--etcd-arg", "no-such-flag=1")
		stuck.Reports(health.ComponentFailed, "no-such-flag")
		s2.Join("server", s1).Ready()
		s1.Run("rove", "node", "remove", "stuck")
		stuck.Fails(1, "removed from the cluster")
	})

	step(l, "a learner loses power", func(*testing.T) {
		// A learner loses power before it has caught up. It comes back with its old data, after it was dropped.
		steady := stage.Steady(servers[:2], "etcd")
		_, err := s3.Feed(`table ip lab {
	chain slow { type filter hook input priority 0; ip daddr 127.77.0.4 drop; }
}`, "nft", "-f", "-")
		l.Must(err)
		s3.Join("server", s1)
		l.Eventually("the learner's log", func() error { return errorOf(os.Stat(s3.Disk(stage.DataDir + "/server/etcd/member/wal"))) })
		s3.Crash()
		s1.Until("to drop the learner", func(s adminapi.Status) bool {
			return s.Datastore != nil && s.Datastore.Members[2].State == datastore.Queued
		})
		s3.PowerOn("lan", s3.Address)
		allReady(servers)
		steady()
	})

	step(l, "a removal that would lose quorum", func(t *testing.T) {
		s3.Crash()
		s1.Until("to miss s3", func(s adminapi.Status) bool {
			return s.Datastore != nil && s.Datastore.Quorum && s.Datastore.Tolerates == 0
		})
		refused(t, errorOf(s1.Try("rove", "node", "remove", "s2")), "would lose quorum")
		s3.PowerOn("lan", s3.Address)
		allReady(servers)
	})

	gone := leaderOf(servers)
	rest := without(servers, gone)
	survivor, fenced := rest[0], rest[1]

	step(l, "the leader is removed", func(*testing.T) {
		survivor.Run("rove", "node", "remove", gone.Name)
		gone.Fails(1, "removed from the cluster")
		survivor.Voters(survivor.Name, fenced.Name)
	})

	agent := stage.NewNode(l, "agent", "10.1.0.20").Join("agent", fenced).Ready()

	step(l, "a reset after quorum is lost", func(t *testing.T) {
		kept, err := stage.Write(survivor.PatientAPI())
		l.Must(err)
		before := revisionOf(survivor)
		fenced.Crash()
		survivor.Reports(health.Datastore, "etcd needs most of its servers")
		refused(t, errorOf(survivor.Try("rove", "node", "remove", fenced.Name)), "--cluster-reset")
		survivor.Stop()
		data := func() string {
			return survivor.Run("sh", "-c", "find "+stage.DataDir+"/server/etcd -type f | sort | xargs sha256sum")
		}
		untouched := data()
		for _, point := range []string{"reset/alone", "restore/half-loaded"} {
			refused(t, errorOf(survivor.Try(failpoint.Variable+"="+point, "rove", "server", "--cluster-reset")), "killed")
			same(t, "the data after an interrupted reset", data(), untouched)
		}
		has(t, survivor.Run("rove", "server", "--cluster-reset"), "is now the only server")
		survivor.Start().Ready().Voters(survivor.Name)
		survivor.Kubectl("get", "configmap", kept)
		if after := revisionOf(survivor); after < before+1e9 {
			t.Fatalf("the revision went from %d to %d", before, after)
		}
	})

	step(l, "the other server joins again", func(*testing.T) {
		fenced.PowerOn("lan", fenced.Address).Fails(1, "removed from the cluster")
		fenced.Run("rove", "reset", "--identity")
		fenced.Join("server", survivor).Ready().Voters(survivor.Name, fenced.Name)
		stage.Deploy(survivor, fenced, agent.Ready())
	})
}

func TestSpaceAlarm(t *testing.T) {
	n := stage.NewNode(lab.New(t), "solo", "10.1.0.10").Start("server", "--etcd-arg", fmt.Sprint("quota-backend-bytes=", 16<<20)).Ready()
	maps := n.API().CoreV1().ConfigMaps("default")
	ballast := &core.ConfigMap{
		ObjectMeta: meta.ObjectMeta{GenerateName: "ballast-", Labels: map[string]string{"ballast": "yes"}},
		Data:       map[string]string{"a": strings.Repeat("x", 900<<10)},
	}
	n.Eventually("etcd to fill", says("database space exceeded", func() (string, error) {
		return fmt.Sprint(errorOf(maps.Create(context.Background(), ballast, meta.CreateOptions{}))), nil
	}))
	n.Reports(health.DatastoreFull, "16 MiB")
	n.Kubectl("delete", "configmaps", "-l", "ballast")
	n.Eventually("a write", stage.Writes(n.API()))
	n.Until("to be well", func(s adminapi.Status) bool { return s.Ready && len(s.Conditions) == 0 })
	for range 8 { // half of the limit
		n.Eventually("the space to be free", func() error { return errorOf(maps.Create(context.Background(), ballast, meta.CreateOptions{})) })
	}
}

func TestOnlyALoneServerHoldsNoLease(t *testing.T) {
	l := lab.New(t)
	servers := newServers(l)
	first, second := servers[0].Start("server", "--disable-agent").Ready(), servers[1]
	elects := func(n *stage.Node, want bool) {
		for _, program := range []string{"kube-controller-manager", "kube-scheduler"} {
			n.Eventually(program, says(fmt.Sprint("--leader-elect=", want), func() (string, error) { return commandLine(n, program), nil }))
		}
	}
	elects(first, false)

	step(l, "a second server joins", func(t *testing.T) {
		// By the time that the second has its keys, nothing runs on the first without a lease.
		unelected := append(first.PIDs("kube-controller-manager"), first.PIDs("kube-scheduler")...)
		second.Join("server", first, "--disable-agent").Token()
		for _, pid := range unelected {
			refused(t, errorOf(os.Stat(first.Path(fmt.Sprint("/proc/", pid)))), "no such file")
		}
		elects(first, true)
		elects(second.Ready(), true)
	})

	step(l, "it is removed", func(*testing.T) {
		first.Voters("s1", "s2")
		first.Run("rove", "node", "remove", "s2")
		first.Stop()
		elects(first.Start().Ready(), false)
	})

	step(l, "the API hangs", func(*testing.T) {
		// An outage of the API ends the controller manager, as a lost lease would.
		manager, api := first.PIDs("kube-controller-manager")[0], first.PIDs("kube-apiserver")[0]
		first.Signal(api, syscall.SIGSTOP)
		first.Eventually("the controller manager to end", func() error {
			if slices.Contains(first.PIDs("kube-controller-manager"), manager) {
				return errors.New("it runs")
			}
			return nil
		})
		first.Signal(api, syscall.SIGCONT)
		first.Ready()
		first.Kubectl("create", "namespace", "later")
		first.Eventually("the controllers", func() error {
			return errorOf(first.Try("rove", "kubectl", "-n", "later", "get", "serviceaccount", "default"))
		})
	})
}
