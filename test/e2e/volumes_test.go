package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"rove/internal/base/failpoint"
	"rove/internal/base/health"
	"rove/internal/node/adminapi"
	"rove/test/lab"
	"rove/test/stage"
)

// claimOn makes a claim as if its first pod had been scheduled to a node, and returns its folder there.
func claimOn(server, node *stage.Node, name string) (folder string) {
	server.Helper()
	server.Apply(fmt.Sprintf(`
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: %s, annotations: {volume.kubernetes.io/selected-node: %s}}
spec: {storageClassName: local-path, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`, name, node.Name))
	server.Eventually("the claim "+name, says("Bound", outputOf(server, "rove", "kubectl", "get", "pvc", name)))
	return node.Run("sh", "-c", "echo "+stage.DataDir+"/storage/*_default_"+name)
}

// oddFiles makes one of each thing that a volume may hold, in the working directory.
const oddFiles = `
mkdir sub; echo forty-two >sub/answer; ln sub/answer hard; ln -s /etc/hostname soft; mkfifo pipe
truncate -s 1G sparse; echo middle | dd of=sparse bs=1M seek=500 conv=notrunc status=none
chown -h 1234:5678 sub sub/answer soft; chmod 4750 sub/answer; chmod 2711 sub
touch -h -d @1000000000 . * sub/answer`

// filesIn describes all that is to be kept of oddFiles.
func filesIn(n *stage.Node, folder string) func() (string, error) {
	return outputOf(n, "env", "-C", folder, "sh", "-c",
		`find . -printf '%p %y %U:%G %m %Ts %l\n' | sed 's/ $//' | LC_ALL=C sort; cat hard; stat -c %h hard; stat -c %s sparse; du -m sparse; dd if=sparse bs=1 skip=500M count=7 status=none`)
}

const oddFilesListed = `. d 0:0 777 1000000000
./hard f 1234:5678 4750 1000000000
./pipe p 0:0 644 1000000000
./soft l 1234:5678 777 1000000000 /etc/hostname
./sparse f 0:0 644 1000000000
./sub d 1234:5678 2711 1000000000
./sub/answer f 1234:5678 4750 1000000000
forty-two
2
1073741824
1	sparse
middle`

func makeOddFiles(n *stage.Node, folder string) {
	n.Helper()
	n.Run("env", "-C", folder, "sh", "-ec", "umask 022"+oddFiles)
}

func eventsOf(n *stage.Node, claim string) func() (string, error) {
	return outputOf(n, "rove", "kubectl", "events", "--for", "pvc/"+claim)
}

func awaitVolumes(server *stage.Node) {
	server.Helper()
	server.Until("to have restored every volume", func(s adminapi.Status) bool {
		return s.Ready && !slices.ContainsFunc(s.Conditions, func(c health.Condition) bool { return c.Code == health.VolumeRestore })
	})
}

func TestVolumesReturnToALateAgent(t *testing.T) {
	l := lab.New(t)
	server := stage.NewNode(l, "server", "10.1.0.10").Start("server", "--disable-agent")
	agent := stage.NewNode(l, "agent", "10.1.0.20").Join("agent", server)
	server.Ready()
	lost, kept, empty := claimOn(server, agent, "lost"), claimOn(server, agent, "kept"), claimOn(server, agent, "empty")
	makeOddFiles(agent, lost)
	agent.Run("sh", "-c", "echo saved >"+kept+"/file; head -c 4M /dev/urandom >"+kept+"/bulk")
	server.Run("sh", "-c", "mkdir /var/tmp/small && mount -t tmpfs -o size=2m tmpfs /var/tmp/small")

	step(l, "a snapshot names what it lacks", func(t *testing.T) {
		has(t, server.Run("rove", "snapshot", "save", "--volumes"), "volume default/kept on agent: 4.0 MiB", "on-demand-server_volumes-")
		refused(t, errorOf(server.Try("rove", "snapshot", "save", "--volumes", "--output", "/var/tmp/small/snapshot")), "nothing was saved", "no room")
		same(t, "the full disk", server.Run("ls", "-A", "/var/tmp/small"), "")

		agent.Write("/etc/fstab", "/dev/sdz "+empty+" ext4 defaults 0 0\n")
		refused(t, errorOf(server.Try("rove", "snapshot", "save", "--volumes", "--output", snapshotFile)), "default/empty", "is not mounted")
		agent.Write("/etc/fstab", "")
		agent.Run("rmdir", empty)
		refused(t, errorOf(server.Try("rove", "snapshot", "save", "--volumes", "--output", snapshotFile)), "no data for 1 of 3 volumes", "default/empty")
		agent.Stop()
		refused(t, errorOf(server.Try("rove", "snapshot", "save", "--volumes")), "no data for 3 of 3 volumes")
		server.Run("rove", "snapshot", "save")
		server.Run("rove", "snapshot", "prune", "--retention", "1")
		has(t, server.Run("rove", "snapshot", "list"), "on-demand-server_volumes-", "on-demand-server_some-volumes-")
	})

	agent.Run("sh", "-c", "rm -r "+lost+"; echo newer >"+kept+"/file")
	server.Stop()

	step(l, "a cut archive or a full disk changes nothing", func(t *testing.T) {
		disk := func() string {
			return server.Run("sh", "-c", "find /var/lib/rove/server /var/tmp/small -type f | sort | xargs sha256sum; ls -A /var/tmp/small")
		}
		before := disk()
		server.Run("sh", "-c", "head -c -100000 "+snapshotFile+" >/var/tmp/cut")
		refused(t, errorOf(server.Try("rove", "snapshot", "restore", "/var/tmp/cut", "--yes")), "cut short or altered")
		refused(t, errorOf(server.Try(restoreCommand("--default-local-storage-path", "/var/tmp/small")...)), "nothing was restored", "--skip-volumes")
		// With no inodes left, the disk is found full only half-way.
		server.Run("mount", "-o", "remount,size=64m,nr_inodes=6", "/var/tmp/small")
		refused(t, errorOf(server.Try(restoreCommand("--default-local-storage-path", "/var/tmp/small")...)), "nothing was restored", "no space left")
		same(t, "the disk", disk(), before)
	})

	step(l, "the restore waits for the agent", func(t *testing.T) {
		refused(t, errorOf(server.Try(append([]string{failpoint.Variable + "=restore/volume-staged"}, restoreCommand()...)...)), "killed")
		output := server.Run(restoreCommand()...)
		t.Log(output)
		has(t, output, "No data for the volume default/empty", "default/lost goes back to agent")
		server.Start().Reports(health.VolumeRestore, "rove node remove agent")
		t.Log(server.Try("rove", "status"))
		agent.Start()
		l.Eventually("the lost volume", says(oddFilesListed, filesIn(agent, lost)))
		l.Eventually("an Event", says("keeps the data that it had", eventsOf(server, "kept")))
		same(t, "the kept volume and its copy", agent.Run("sh", "-c", "cat "+kept+"/file "+kept+".from-snapshot-*/file"), "newer\nsaved")
	})

	step(l, "a volume with no data is named until it is dealt with", func(t *testing.T) {
		server.Reports(health.VolumeRestore, "no data for the volume default/empty: agent has no folder")
		l.Eventually("an Event", says("VolumeDataMissing", eventsOf(server, "empty"), "has no folder"))
		server.Kubectl("delete", "pvc", "empty")
		awaitVolumes(server)
		same(t, "what is left on the server", server.Run("ls", "-A", stage.DataDir+"/storage"), "")
	})
}

const postgresOnAClaim = `
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      nodeSelector: {disk: large}
      securityContext: {runAsUser: 65534, runAsGroup: 65534}
      containers:
      - name: db
        image: lab.test/postgres:1
        command: [sh, -ec, "test -d /data/db || initdb -D /data/db -U rove -A trust --no-sync; exec postgres -D /data/db -k /tmp"]
        volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`

func sqlOn(n *stage.Node, statement string) func() (string, error) {
	return outputOf(n, "rove", "kubectl", "exec", "db-0", "--", "psql", "-h", "/tmp", "-U", "rove", "-d", "postgres", "-Atc", statement)
}

func TestLongPostgreSQLOutlivesItsMachines(t *testing.T) {
	l := lab.New(t)
	server, agent, fresh := stage.NewNode(l, "server", "10.1.0.10"), stage.NewNode(l, "agent", "10.1.0.20"), stage.NewNode(l, "fresh", "10.1.0.30")
	stage.NewRecipe(l, "lab.test/postgres:1", oci.ImageConfig{}).Shell().PostgreSQL().To(agent, fresh)
	server.Start("server", "--disable-agent")
	agent.Join("agent", server, "--node-label", "disk=large")
	server.Ready().Apply(postgresOnAClaim)
	l.Eventually("PostgreSQL", says("1", sqlOn(server, "SELECT 1")))
	l.Must(errorOf(sqlOn(server, "CREATE TABLE kept AS SELECT n, md5(n::text) FROM generate_series(1, 50000) n")()))
	const digest = "SELECT count(*), md5(string_agg(md5, '' ORDER BY n)) FROM kept"
	rows, err := sqlOn(server, digest)()
	l.Must(err)
	has(t, rows, "50000|")

	t.Log(server.Run("rove", "snapshot", "save", "--volumes", "--output", snapshotFile))
	fresh.Write(snapshotFile, server.Read(snapshotFile))
	token := server.Token()
	server.Crash()
	agent.Crash()

	has(t, fresh.Run(restoreCommand("--token", token)...), "volume default/data-db-0", "rove node remove agent")
	fresh.Env = []string{failpoint.Variable + "=restore/volume-unbound"}
	fresh.Start("server", "--node-label", "disk=large").Reports(health.VolumeRestore, "rove node remove agent")
	fresh.Run("rove", "node", "remove", "agent")
	fresh.Process.Wait() // killed between deleting the PersistentVolume and making it again
	fresh.Env = nil
	fresh.Start()
	l.Eventually("the rows", says(rows, sqlOn(fresh, digest)))
	awaitVolumes(fresh)
	has(t, fresh.Kubectl("get", "pvc", "data-db-0"), "Bound")
	l.Eventually("an Event", says("VolumeRestored", eventsOf(fresh, "data-db-0"), "on fresh"))
}

// The fixture is never made again. Its volume's node is a server, which no restore keeps.
func TestSnapshotWithVolumesOpens(t *testing.T) {
	l := lab.New(t)
	const name = "/snapshot-format2"
	if *writeFixture != "" {
		n := stage.NewNode(l, "fixture", "10.1.0.10").Start("server", "--token", fixtureToken).Ready()
		makeOddFiles(n, claimOn(n, n, "odd"))
		n.Run("rove", "snapshot", "save", "--volumes", "--output", snapshotFile)
		l.Must(os.WriteFile(*writeFixture+name, []byte(n.Read(snapshotFile)), 0o644))
		return
	}
	fixture, err := testdata.ReadFile("testdata" + name)
	l.Must(err)
	n := stage.NewNode(l, "fresh", "10.1.0.30")
	n.Write(snapshotFile, string(fixture))
	has(t, n.Run(restoreCommand("--token", fixtureToken)...), "default/odd moves to another node")
	n.Start("server")
	l.Eventually("the volume to move", says("fresh", outputOf(n, "rove", "kubectl", "get", "pv", "-o", "jsonpath={..nodeAffinity}")))
	l.Eventually("its files", says(oddFilesListed, filesIn(n, n.Kubectl("get", "pv", "-o", "jsonpath={..local.path}"))))
}

func TestCompatVolumes(t *testing.T) {
	forEachRelease(t, func(l *lab.Lab, release string) {
		server := stage.NewNode(l, "server", "10.1.0.10").Start("server", "--disable-agent")
		old := stage.NewNode(l, "old", "10.1.0.20").Use(stage.Released(release)).Join("agent", server)
		claimOn(server.Ready(), old, "data")
		refused(l.T, errorOf(server.Try("rove", "snapshot", "save", "--volumes", "--output", "/var/tmp/full")), "default/data", "old runs an older rove")

		// From here on, the release's commands meet today's server and its snapshots.
		has(l.T, server.Use(stage.Released(release)).Run("rove", "snapshot", "save", "--output", snapshotFile), "Saved")
		restore := func(file string) (string, error) {
			return server.Try("rove", "snapshot", "restore", file, "--yes", "--data-dir", "/var/tmp/other", "--token", server.Token())
		}
		server.Stop()
		refused(l.T, errorOf(restore("/var/tmp/full")), "has format 2", "use the newer rove")
		output, err := restore(snapshotFile)
		l.Must(err)
		has(l.T, output, "is now the only server")
	})
}

// growth returns a function that gives how far a running rove's resident size has risen since, at its peak.
func growth(n *stage.Node) func() float64 {
	proc := fmt.Sprintf("/proc/%d/", n.Process.PID())
	n.Run("sh", "-c", "echo 5 >"+proc+"clear_refs")
	before := peakMiB(n.Read(proc + "status"))
	return func() float64 { return peakMiB(n.Read(proc+"status")) - before }
}

// timed runs a command that has to say something, and returns its time and its peak resident size.
func timed(n *stage.Node, want string, command ...string) (took time.Duration, peak float64) {
	n.Helper()
	began := time.Now()
	p := n.Host.Start(command...)
	for status := n.Path(fmt.Sprintf("/proc/%d/status", p.PID())); !p.Exited(); time.Sleep(10 * time.Millisecond) {
		text, _ := os.ReadFile(status)
		peak = max(peak, peakMiB(string(text)))
	}
	has(n.T, p.Output(), want)
	return time.Since(began), peak
}

// An agent's volume of random bytes is saved to a file and to S3, lost, and restored from S3.
func BenchmarkVolumes(b *testing.B) {
	l := lab.New(b)
	s3 := l.Host("storage").Plug("eth0", "lan", "10.1.0.7/24")
	s3.Run("mkdir", "-p", "/var/tmp/s3/backups")
	s3.Start("versitygw", "--access", "rove", "--secret", stage.Password, "--port", ":7070", "posix", "/var/tmp/s3")
	inS3 := strings.Fields("--etcd-s3 --etcd-s3-endpoint 10.1.0.7:7070 --etcd-s3-insecure --etcd-s3-bucket backups --etcd-s3-access-key rove --etcd-s3-secret-key " + stage.Password)
	server := stage.NewNode(l, "server", "10.1.0.10").Start("server", "--disable-agent")
	agent := stage.NewNode(l, "agent", "10.1.0.20").Join("agent", server)
	folder := claimOn(server.Ready(), agent.Ready(), "bulk")
	for _, mebibytes := range []int{205, 2048} {
		b.Run(fmt.Sprint(mebibytes, "MiB"), func(b *testing.B) {
			agent.Run("env", "-C", folder, "sh", "-c", fmt.Sprintf("head -c %dM /dev/urandom | split -b 16M; sync -f .", mebibytes))
			sum := outputOf(agent, "env", "-C", folder, "sh", "-c", "cksum * | cksum")
			want, err := sum()
			l.Must(err)
			f := figures{}
			for b.Loop() {
				onServer, onAgent := growth(server), growth(agent)
				took, _ := timed(server, "iB\nSaved", "rove", "snapshot", "save", "--volumes", "--output", snapshotFile)
				f.add("save", took)
				f.note("save-server-more-MiB", onServer())
				f.note("save-agent-more-MiB", onAgent())
				server.Run("rm", snapshotFile)

				onServer = growth(server)
				took, _ = timed(server, "Saved s3://", append([]string{"rove", "snapshot", "save", "--volumes"}, inS3...)...)
				f.add("save-s3", took)
				f.note("save-s3-server-more-MiB", onServer())
				name := server.Run("env", "-C", stage.DataDir+"/snapshots", "sh", "-c", "ls *_volumes-*; rm *_volumes-*")

				server.Stop()
				agent.Run("rm", "-r", folder)
				took, peak := timed(server, "is now the only server", append([]string{"rove", "snapshot", "restore", name, "--yes"}, inS3...)...)
				f.add("restore", took)
				f.note("restore-peak-MiB", peak)

				onAgent = growth(agent)
				began := time.Now()
				server.Start()
				l.Eventually("the volume", func() error { return errorOf(os.Stat(agent.Disk(folder))) })
				f.add("return", time.Since(began))
				f.note("return-agent-more-MiB", onAgent())
				f.note("return-server-peak-MiB", peakMiB(server.Read(fmt.Sprintf("/proc/%d/status", server.Process.PID()))))
				l.Eventually("the same files", says(want, sum))
				awaitVolumes(server)
			}
			f.report(b)
		})
	}
}
