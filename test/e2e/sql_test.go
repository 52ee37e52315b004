package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"rove/internal/base/health"
	"rove/internal/config/dsn"
	"rove/internal/node/adminapi"
	"rove/test/lab"
	"rove/test/stage"
)

const sharedSecret = "a-secret-of-my-own-choosing"

func onEachDatabase(t *testing.T, test func(*testing.T, *stage.Database)) {
	t.Helper()
	for _, kind := range []dsn.Kind{dsn.MySQL, dsn.PostgreSQL} {
		t.Run(string(kind), func(t *testing.T) { test(t, stage.NewDatabase(lab.New(t), kind, "10.1.0.5").Start()) })
	}
}

func onDatabase(endpoint string, more ...string) []string {
	return append([]string{"server", "--token", sharedSecret, "--datastore-endpoint", endpoint}, more...)
}

// noPassword fails if any log or console of the nodes, or the arguments of a process, hold the databases' password.
func noPassword(t *testing.T, nodes ...*stage.Node) {
	t.Helper()
	for _, n := range nodes {
		logs, _ := n.Try("sh", "-c", "cat /var/lib/rove/logs/* /proc/[0-9]*/cmdline; rove status; rove status -o json; tail -qn +2 /var/log/lab/*")
		for _, form := range []string{"w@rd", "w%40rd"} {
			if strings.Contains(logs, form) {
				t.Fatalf("%s shows the password: %s", n.Name, logs[max(0, strings.Index(logs, form)-200):][:210])
			}
		}
	}
}

// releaseTogether starts servers at once, and checks that they end in one cluster with no exit.
func releaseTogether(t *testing.T, servers []*stage.Node, args []string) {
	t.Helper()
	for _, s := range servers {
		s.Start(args...).Freeze()
	}
	for _, s := range servers {
		s.Thaw()
	}
	for _, s := range servers {
		s.Until("to be ready and linked", func(status adminapi.Status) bool {
			return status.Ready && len(status.Peers) == len(servers)-1 && !slices.ContainsFunc(status.Peers, func(p adminapi.Peer) bool { return p.State != adminapi.Linked })
		})
		same(t, s.Name+"'s token", s.Token(), servers[0].Token())
	}
	for _, from := range servers {
		for _, to := range servers {
			from.Eventually(from.Name+"'s kubeconfig on "+to.Name, stage.Writes(from.Client(from.Read(stage.Kubeconfig), "https://"+to.Address+":6443")))
		}
	}
	noPassword(t, servers...)
}

func fresh(l *lab.Lab, count int) (servers []*stage.Node) {
	for i := range count {
		servers = append(servers, stage.NewNode(l, fmt.Sprint("s", i+1), fmt.Sprint("10.1.0.", 11+i)))
	}
	return servers
}

// loseFirstServers cuts the power of one new server in the middle of the schema, and of another in the middle of the
// insert. The database is told of neither.
func loseFirstServers(t *testing.T, db *stage.Database, racers []*stage.Node) {
	t.Helper()
	port, plain := "3306", ""
	if db.Kind == dsn.PostgreSQL {
		port, plain = "5432", "?sslmode=disable"
	}
	for i, text := range []string{"kine_name_id_index", "wrappedKey"} {
		listen := fmt.Sprint(":700", i)
		wire := db.Host.Start("probe", "tripwire", listen, "127.0.0.1:"+port, text)
		racers[i].Start(onDatabase(strings.Replace(db.Endpoint("my-cluster"), ":"+port, listen, 1)+plain, "--disable-agent")...)
		db.Eventually("a new server to send "+text, says("tripped", printed(wire)))
		racers[i].Crash()
		racers[i].Boot()
		racers[i].Connect("lan", racers[i].Address)
	}
}

func TestLongNineServersAtOnce(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db *stage.Database) {
		releaseTogether(t, fresh(db.Lab, 9), onDatabase(db.Endpoint("my-cluster"), "--disable-agent"))
	})
}

func TestLongNineServersAfterLostFirstServers(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db *stage.Database) {
		servers := fresh(db.Lab, 9)
		loseFirstServers(t, db, servers)
		releaseTogether(t, servers, onDatabase(db.Endpoint("my-cluster"), "--disable-agent"))
	})
}

func TestBootstrapRace(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db *stage.Database) {
		race := db.Host.Start("race", db.Endpoint("race"), "100")
		for deadline := time.Now().Add(15 * time.Minute); !race.Exited() && time.Now().Before(deadline); {
			time.Sleep(time.Second)
		}
		has(t, race.Output(), "100 rounds, each with one cluster")
		t.Log(race.Output())
	})
}

func TestLongDatabaseOutagesAndMoves(t *testing.T) {
	l := lab.New(t)
	names := newDirectory(stage.Routed(l))
	db, servers := stage.NewDatabase(l, dsn.PostgreSQL, "10.1.0.5"), fresh(l, 3)
	for _, s := range servers {
		db.Trust(s).Write("/etc/endpoint", db.Endpoint("rove")+"\n")
		s.Start("server", "--token", sharedSecret, "--datastore-endpoint-file", "/etc/endpoint", "--datastore-cafile", stage.DatabaseCA)
		s.Reports(health.Database, "connection refused")
	}
	db.Start()
	// An agent has no way into the database, so it follows a name. The servers are given no DNS.
	agent := stage.NewNode(l, "agent", "10.1.0.20")
	useDirectory(agent)
	names.publish(".lab.test", servers[0])
	agent.Start("agent", "--server", "s1.lab.test", "--token", sharedSecret)
	for _, n := range append(slices.Clone(servers), agent) {
		n.Ready()
	}
	app := stage.Deploy(append(slices.Clone(servers), agent)...)
	l.Eventually("TLS alone", says("t", func() (string, error) {
		return db.SQL("", "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE datname = 'rove'")
	}))
	steady, verify := stage.Steady(app.Nodes, "kube-apiserver"), stage.KeepWriting(servers...)

	step(l, "every node moves", func(*testing.T) {
		stage.Moves{servers[0]: "10.2.0.11", servers[1]: "10.3.0.12", servers[2]: "10.4.0.13", agent: "10.5.0.20"}.Running()
		for _, s := range servers {
			s.Until("to find the other servers through the database", func(s adminapi.Status) bool {
				return len(slices.DeleteFunc(s.Peers, func(p adminapi.Peer) bool { return p.State != adminapi.Linked })) == 2
			})
		}
		names.publish(".lab.test", servers[0])
		app.Recover(servers...)
		steady()
	})

	step(l, "the database pauses for a minute", func(t *testing.T) {
		db.Freeze()
		paused := time.Now()
		for _, s := range servers {
			s.Reports(health.Datastore, "PostgreSQL at 10.1.0.5:5432/rove, does not answer")
		}
		for time.Since(paused) < time.Minute {
			l.Eventually("pod traffic", app.Traffic)
			time.Sleep(5 * time.Second)
		}
		db.Thaw()
		t.Logf("after the pause: %+v", app.Recover(servers...))
		for _, s := range servers {
			s.Ready()
		}
		steady()
		verify(servers[0])
		noPassword(t, servers...)
	})
}

func TestDatabaseRefusals(t *testing.T) {
	l := lab.New(t)
	db, servers := stage.NewDatabase(l, dsn.MySQL, "10.1.0.5").Start(), fresh(l, 3)
	first, second, late := db.Trust(servers[0]), servers[1], servers[2]
	first.Start(onDatabase(db.Endpoint("first"), "--disable-agent", "--datastore-cafile", stage.DatabaseCA)...)
	second.Start(onDatabase(db.Endpoint("second"), "--disable-agent")...)
	ours, theirs := string(first.Ready().Until("", func(adminapi.Status) bool { return true }).Cluster), second.Ready().Token()[3:15]

	step(l, "joins with no endpoint or a taken name", func(*testing.T) {
		late.Start("server", "--server", first.Address, "--token", sharedSecret).Fails(1, "keeps its data in MySQL", "--datastore-endpoint")
		late.Start(onDatabase(db.Endpoint("first"), "--node-name", "s1")...).Fails(1, "the name s1 is taken")
	})

	step(l, "wrong tokens and settings change nothing", func(t *testing.T) {
		first.Stop()
		second.Stop()
		state := func() string {
			sum, err := db.SQL("first", "CHECKSUM TABLE kine")
			l.Must(err)
			return sum + second.Run("sh", "-c", "cd /var/lib/rove && sha256sum server/*.json server/*token node/key.pem node/membership.json") + late.Run("ls", "-A", stage.DataDir+"/server")
		}
		before := state()
		into := []string{"server", "--disable-agent", "--datastore-endpoint", db.Endpoint("first")}
		late.Start(into...).Fails(2, "need a token")
		late.Start(append(into, "--token", "not-the-secret-of-this-cluster")...).Fails(1, ours, "not its server token")
		late.Start(append(into, "--token", second.Token())...).Fails(1, ours, theirs)
		late.Start(append(into, "--token", sharedSecret, "--cluster-cidr", "10.9.0.0/16")...).Fails(1, "10.9.0.0/16 here, but 10.42.0.0/16")
		second.Start(into...).Fails(1, ours, theirs)
		same(t, "the database and the disks", state(), before)
	})

	step(l, "an empty database and a wrong password", func(t *testing.T) {
		second.Start(onDatabase(db.Endpoint("empty"), "--disable-agent")...).Reports(health.Datastore, "will not create another")
		second.Stop()
		second.Start(onDatabase(strings.Replace(db.Endpoint("second"), "rove:", "rove:wrong", 1), "--disable-agent")...).Reports(health.Database, "Access denied")
		second.Stop()
		has(t, second.Run("rove", "config", "show", "--datastore-endpoint", db.Endpoint("second")), "digest:")
	})

	step(l, "the only server is wiped", func(t *testing.T) {
		// The only server is wiped, and the cluster is still in the database.
		first.Run("rove", "reset", "--identity")
		first.Start().Ready()
		has(t, first.Process.Output(), "Joined cluster "+ours)
	})

	step(l, "uneven increments", func(*testing.T) {
		l.Must(errorOf(db.SQL("", "SET GLOBAL auto_increment_increment = 3")))
		late.Start(onDatabase(db.Endpoint("uneven"))...).Fails(1, "auto_increment_increment is 3")
	})

	noPassword(t, servers...)
}

func TestExternalEtcd(t *testing.T) {
	l := lab.New(t)
	db, servers := stage.NewDatabase(l, dsn.Etcd, "10.1.0.5").Start(), fresh(l, 2)
	for _, s := range servers {
		db.Trust(s)
	}
	args := onDatabase(db.Endpoint(""), "--datastore-cafile", stage.DatabaseCA, "--datastore-certfile", stage.DatabaseBundle, "--datastore-keyfile", stage.DatabaseBundle)

	step(l, "two servers start at once", func(t *testing.T) {
		releaseTogether(t, servers, args)
		stage.Deploy(servers...)
	})

	step(l, "one is removed", func(*testing.T) {
		servers[0].Run("rove", "node", "remove", "s2")
		servers[1].Fails(1, "removed from the cluster")
	})

	step(l, "a restore", func(t *testing.T) {
		// It takes a restore only if it is empty, and has been given a high enough revision.
		kept, err := stage.Write(servers[0].PatientAPI())
		l.Must(err)
		servers[0].Run("rove", "snapshot", "save", "--output", "/var/tmp/snapshot")
		servers[0].Stop()
		restore := append([]string{"rove", "snapshot", "restore", "/var/tmp/snapshot", "--yes"}, args[1:]...)
		refused(t, errorOf(servers[0].Try(restore...)), "etcdutl snapshot restore")
		db.Process.End(syscall.SIGKILL)
		db.Run("rm", "-r", "/var/tmp/db")
		db.Start()
		l.Eventually("an empty etcd", says("ready to serve", func() (string, error) { return db.Process.Output(), nil }))
		db.Process.End(syscall.SIGTERM)
		l.Must(os.Rename(db.Disk("var/tmp/db"), db.Disk("var/tmp/empty")))
		db.Run("bash", "-c", `exec -a etcd-restore /run/lab/bin/payload/rove-store "$@"`, "bash", "--database=/var/tmp/empty/member/snap/db", "--data-dir=/var/tmp/db", "--bump-revision=2000000000",
			"--name=default", "--initial-cluster=default=http://localhost:2380", "--initial-advertise-peer-urls=http://localhost:2380")
		db.Start()
		servers[0].Run(restore...)
		servers[0].Start().Ready().Kubectl("get", "configmap", kept)
	})
}
