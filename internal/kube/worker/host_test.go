package worker

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/kube/component"
	"rove/internal/kube/credentials"
)

func newNode(t *testing.T) component.Node {
	n := component.Node{Settings: cluster.Settings{}.WithDefaults()}
	n.DataDir = datadir.Dir(t.TempDir())
	n.KubeletDropIns = t.TempDir()
	n.Runtime.DropIns = t.TempDir()
	n.BalancerPort = 6444
	return n
}

func holds(t *testing.T, path, part string) {
	t.Helper()
	if text, err := os.ReadFile(path); !strings.Contains(string(text), part) {
		t.Errorf("%s lacks %s: %v", path, part, err)
	}
}

func TestEachKubeconfigNamesTheBalancerAndItsOwnCertificate(t *testing.T) {
	n := newNode(t)
	if err := writeFiles(n, clustertest.New(t).Trust()); err != nil {
		t.Fatal(err)
	}
	holds(t, n.KubeletKubeconfig(), n.NodeBundle(credentials.KubeletClient))
	holds(t, n.NetworkKubeconfig(), n.NodeBundle(credentials.NetworkClient))
	holds(t, n.KubeletKubeconfig(), "https://127.0.0.1:6444")
}

func TestContainerdForgetsARegistryThatIsNoLongerConfigured(t *testing.T) {
	r := &Runtime{Node: newNode(t)}
	r.Node.Host.Snapshotter = "native"
	r.Node.Runtime.RegistriesFile = filepath.Join(t.TempDir(), "registries.yaml")
	if err := fsutil.Write(r.Node.Runtime.RegistriesFile, []byte(`mirrors: {present.example: {endpoint: ["https://mirror.example"]}}`), fsutil.Private); err != nil {
		t.Fatal(err)
	}
	former := filepath.Join(r.Node.RegistryHosts(), "former.example", "hosts.toml")
	if err := fsutil.Write(former, nil, fsutil.Private); err != nil {
		t.Fatal(err)
	}
	if err := r.writeContainerdFiles(); err != nil {
		t.Fatal(err)
	}
	holds(t, component.ContainerdConfig(r.Node.DataDir), "native")
	holds(t, filepath.Join(r.Node.RegistryHosts(), "present.example", "hosts.toml"), "mirror.example")
	if fsutil.Exists(former) {
		t.Error("the former registry's file is still there")
	}
}
