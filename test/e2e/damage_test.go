package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rove/internal/cli/doctor"
	"rove/test/lab"
	"rove/test/stage"
)

// stateFiles lists what a node keeps, but for logs, images and containers' own files.
func stateFiles(n *stage.Node) []string {
	return strings.Fields(n.Run("sh", "-c", `find $0/format $0/node $0/server $0/bin /etc/rove /etc/cni -type f -size +0 ! -name '*.tmp' 2>/dev/null
		find $0/agent /var/lib/kubelet -maxdepth 1 -type f -size +0; ls $0/agent/containerd/io.containerd.metadata.v1.bolt/meta.db`, stage.DataDir))
}

// damaged starts a stopped node with files cut to no half or to one, and says how that went: they are repaired, or one is
// named with a remedy. In that case the node is put back as it was.
func damaged(n *stage.Node, halves int64, paths ...string) (repaired bool) {
	n.Helper()
	originals := map[string][]byte{}
	for _, path := range paths {
		text, err := os.ReadFile(n.Path(path))
		n.Must(err)
		originals[path] = text
		// A new file, since a program that is running cannot be written to.
		n.Must(errors.Join(os.Remove(n.Path(path)), os.WriteFile(n.Path(path), text[:int64(len(text))*halves/2], 0o700)))
	}
	named := func(text string) bool {
		return strings.Contains(text, "→") && slices.ContainsFunc(paths, func(path string) bool {
			folder, _, own := strings.Cut(path, "/member/") // etcd's and containerd's files are named by their folder
			if !own {
				folder, _, _ = strings.Cut(path, "/io.containerd")
			}
			return strings.Contains(text, folder)
		})
	}
	n.Start()
	n.Eventually(fmt.Sprint(paths, " to be repaired or named"), func() error {
		output, err := n.Try("rove", "status", "--wait", "1s")
		if repaired = err == nil; repaired || named(output) || n.Process.Exited() && named(n.Process.Output()) {
			return nil
		}
		return fmt.Errorf("%s\n%s", output, n.Process.Output())
	})
	if !n.Process.Exited() {
		n.Stop()
	}
	for path, text := range originals {
		if !repaired {
			n.Must(os.WriteFile(n.Path(path), text, 0o600))
		}
	}
	return repaired
}

// vital reports whether a file holds what cannot be derived from the others.
func vital(path string) bool {
	return slices.ContainsFunc([]string{"/format", "node/key.pem", "/boots.json", "/record.json", "/membership.json", "/etcd/", "/meta.db"}, func(part string) bool {
		return strings.Contains(path, part)
	})
}

func TestDerivedFilesAreRepaired(t *testing.T) {
	server, agent := pair(lab.New(t))
	for _, n := range []*stage.Node{agent, server} {
		n.Stop()
		for halves := range int64(2) {
			if !damaged(n, halves, slices.DeleteFunc(stateFiles(n), vital)...) {
				t.Fatalf("%s did not repair them:\n%s", n.Name, n.Process.Output())
			}
		}
		same(t, "a halved key is repaired", damaged(n, 1, stage.DataDir+"/node/key.pem"), false)
		n.Start().Ready()
	}
	stage.Deploy(server, agent)
}

func TestLongEachStateFile(t *testing.T) {
	server, agent := pair(lab.New(t))
	written, err := stage.Write(server.PatientAPI())
	server.Must(err)
	for _, n := range []*stage.Node{agent, server} {
		n.Stop()
		var named []string
		files := stateFiles(n)
		if n == server { // those of the agent's side have had their turn
			files = slices.DeleteFunc(files, func(path string) bool {
				return !strings.Contains(path, "/server/") && !strings.Contains(path, "/node/") && path != stage.Kubeconfig
			})
		}
		for _, path := range files {
			for halves := range int64(2) {
				if _, err := os.Stat(n.Path(path)); err == nil && !damaged(n, halves, path) {
					if named = append(named, fmt.Sprint(filepath.Base(path), ":", halves)); !vital(path) {
						t.Errorf("%s was not repaired", path)
					}
				}
			}
		}
		t.Logf("%s: of %d files, named with a remedy (0 emptied, 1 halved): %v", n.Name, len(files), named)
		n.Start().Ready()
	}
	server.Kubectl("get", "configmap", written)
	stage.Deploy(server, agent)
}

func TestFullDisk(t *testing.T) {
	l := lab.New(t)
	n := stage.NewNode(l, "small", "10.1.0.10")
	// Images stay on the large disk. The kubelet would evict pods if theirs were full, and admit none for five minutes.
	n.Run("sh", "-ec", `mv $0/agent /var/tmp; mount -t tmpfs -o size=600m none $0; mv /var/tmp/agent $0
		mkdir /var/images $0/agent/containerd; mount --bind /var/images $0/agent/containerd`, stage.DataDir)
	n.Start("server", "--token", sharedSecret)
	app := stage.Deploy(n.Ready())
	verify, containers := stage.KeepWriting(n), stage.Steady(app.Nodes)
	n.Eventually("a write", stage.Writes(n.API()))

	step(l, "the disk fills", func(t *testing.T) {
		// etcd frees what it had set aside as it fails, so the disk is filled again and again.
		fill := func() {
			refused(t, errorOf(n.Try("dd", "if=/dev/zero", "of="+stage.DataDir+"/filler", "oflag=append", "conv=notrunc", "bs=1M", "count=700")), "No space left")
		}
		large := &core.ConfigMap{ObjectMeta: meta.ObjectMeta{GenerateName: "large-"}, BinaryData: map[string][]byte{"it": make([]byte, 900<<10)}}
		n.Eventually("etcd to fail for lack of room", says("if the disk is full, make room", func() (string, error) {
			fill()
			_, _ = n.API().CoreV1().ConfigMaps("kube-public").Create(context.Background(), large, meta.CreateOptions{})
			status, err := n.Status()
			return fmt.Sprint(status.Conditions), err
		}))
		fill()
		has(t, fmt.Sprint(n.Try("rove", "doctor")), string(doctor.DiskFull))
		_, _ = n.Try("rove", "certificate", "rotate") // however far that gets, no certificate may be lost
		n.Run("rove", "certificate", "check")
		n.Move("10.1.0.11")
	})

	step(l, "room is made", func(t *testing.T) {
		n.Run("rm", stage.DataDir+"/filler")
		n.Ready()
		app.Recover(n)
		containers()
		t.Logf("all %d acknowledged writes are there", verify(n))
	})
}
