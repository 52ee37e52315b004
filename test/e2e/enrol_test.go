package e2e

import (
	"strings"
	"testing"

	"rove/internal/base/health"
	"rove/internal/node/adminapi"
	"rove/test/lab"
	"rove/test/stage"
)

// writes waits until a process has written this.
func writes(n *stage.Node, text string) {
	n.Helper()
	n.Eventually(n.Name+" to say "+text, says(text, func() (string, error) { return n.Process.Output(), nil }))
}

func clusterOf(n *stage.Node) string {
	n.Helper()
	return string(n.Until("to have a cluster", func(s adminapi.Status) bool { return s.Cluster != "" }).Cluster)
}

func TestLongWipedFirstServer(t *testing.T) {
	l := lab.New(t)
	servers := newServers(l)
	s1, s2, s3 := servers[0], servers[1], servers[2]
	bare := []string{"--disable-agent", "--disable-scheduler", "--disable", "metrics-server"}
	first := append([]string{"server", "--cluster-init", "--token", sharedSecret}, bare...)
	ours := clusterOf(s1.Start(first...).Ready())
	old := s1.Token()

	step(l, "another cluster is neither joined nor waited for", func(t *testing.T) {
		s3.Start(append([]string{"server", "--token", "the secret of another cluster"}, bare...)...)
		theirs := clusterOf(s3)
		has(t, s3.Process.Output(), "Cluster "+ours+" is on this network, but has another token", "Created cluster "+theirs)
		other := s3.Token()
		s3.Stop()
		s3.Run("rm", "-rf", stage.DataDir)
		s3.Start("server", "--token", other).Fails(2, "no other can be created with it")
		refused(t, errorOf(s3.Try("ls", stage.DataDir)), "No such file")
	})

	step(l, "a cluster's own token is enough to join it", func(*testing.T) {
		s2.Join("server", s1, bare...)
		s3.Start(append([]string{"server", "--token", old}, bare...)...)
		s1.Voters("s1", "s2", "s3")
	})

	step(l, "the first server is wiped", func(t *testing.T) {
		s2.Ready().Kubectl("create", "configmap", "kept")
		s1.Stop()
		s1.Run("rm", "-rf", stage.DataDir)
		s1.Start().Reports(health.Joining, "of cluster "+ours+", which knows the token")
		s1.Ready().Voters("s1", "s2", "s3")
		same(t, "its cluster", clusterOf(s1), ours)
		s1.Kubectl("get", "configmap", "kept")
	})

	step(l, "a server that missed a rotation does not take the old token", func(*testing.T) {
		s3.Stop()
		s2.Run("rove", "token", "rotate")
		late := stage.NewNode(l, "late", "10.1.0.20").Start(append([]string{"server", "--server", s3.Address, "--token", old}, bare...)...)
		late.Reports(health.Joining, "waiting for a server")
		s3.Start()
		late.Fails(1, "the token is wrong for cluster "+ours)
	})

	step(l, "a server that was reset creates no cluster unasked", func(t *testing.T) {
		s1.Stop()
		has(t, s1.Run("rove", "reset", "--identity"), "It will not create a cluster")
		s1.Start(append([]string{"server"}, bare...)...).Reports(health.Joining, "rove reset --new-cluster")
		s1.Run("rove", "reset", "--new-cluster")
		writes(s1, "Created cluster")
	})
}

func TestDataDiskThatComesLate(t *testing.T) {
	l := lab.New(t)
	n := stage.NewNode(l, "solo", "10.1.0.10")
	const dir = "/var/mnt/x"
	const users = "bin/backup.sh logs/app.log new/file run/app.pid storage/photo"
	for _, name := range strings.Fields(users) {
		n.Write("/var/disk/x/"+name, "mine")
	}
	mount := func(from, to string) { n.Run("sh", "-c", `mkdir -p "$0" "$1" && mount --bind "$0" "$1"`, from, to) }
	mount("/var/disk", "/var/mnt")
	n.Write("/etc/rove/config.yaml", "data-dir: "+dir+"\ndisable-agent: true\n")
	ours := clusterOf(n.Start("server").Ready())
	n.Stop()

	step(l, "it is waited for", func(t *testing.T) {
		n.Run("umount", "/var/mnt")
		writes(n.Start(), "the disk at /var/mnt, which is not mounted")
		for _, command := range []string{"status", "reset --identity", "uninstall --yes"} {
			refused(t, errorOf(n.Try(append([]string{"rove"}, strings.Fields(command)...)...)), "the disk at /var/mnt", "/etc/rove/disks")
		}
		same(t, "what is under the mount point", n.Run("ls", "-A", "/var/mnt"), "")
		mount("/var/disk", "/var/mnt")
		same(t, "the cluster", clusterOf(n), ours)
		n.Stop()
	})

	step(l, "a lone server is reset across mount points", func(t *testing.T) {
		n.Write(dir+"/server/manifests/mine.yaml", "# mine")
		n.Run("sh", "-c", `cd "$0" && mv server/etcd /var/etcd && mv server /var/server`, dir)
		mount("/var/server", dir+"/server")
		mount("/var/etcd", dir+"/server/etcd")
		has(t, n.Run("rove", "reset", "--identity"), "were moved to")
		n.Run("sh", "-c", `cd "$0"/server-until-* && ls record.json token etcd/member/wal/*.wal`, dir)
		same(t, "what stays", n.Run("sh", "-c", "find /var/server /var/etcd -type f"), "/var/server/manifests/mine.yaml")
		writes(n.Start(), "Created cluster")
		n.Stop()
		n.Run("umount", dir+"/server/etcd", dir+"/server")
		n.Run("sed", "-i", "/server/d", "/etc/rove/disks") // they are gone for good
	})

	step(l, "uninstalling deletes only what rove made", func(t *testing.T) {
		has(t, n.Run("rove", "uninstall", "--dry-run"), dir+"/server-until-", "rove did not make them: "+dir+"/bin/backup.sh")
		n.Run("rove", "uninstall", "--yes", "--purge")
		same(t, "what is left", n.Run("sh", "-c", `cd "$0" && echo $(find . -type f -printf '%P\n' | sort)`, dir), users)
	})
}
