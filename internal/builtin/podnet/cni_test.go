package podnet

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/cluster"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func pluginsOf(t *testing.T, proxyMode, former string) string {
	t.Helper()
	text, err := planFor(cluster.Settings{}).CNIConfig(proxyMode, []byte(former))
	must(t, err)
	var list struct {
		Plugins []struct{ Type, Backend string }
	}
	must(t, json.Unmarshal(text, &list))
	return fmt.Sprint(list.Plugins)
}

func TestPortmapGetsABackendThatItKnows(t *testing.T) {
	for mode, want := range map[string]string{"nftables": "nftables", "iptables": "iptables", "ipvs": "iptables"} {
		if got := pluginsOf(t, mode, ""); got != "[{bridge } {portmap "+want+"} {bandwidth }]" {
			t.Errorf("%s: got %s", mode, got)
		}
	}
}

func TestChainedPluginsAreKept(t *testing.T) {
	const former = `{"plugins": [{"type": "bridge"}, {"type": "portmap", "backend": "iptables"}, {"type": "istio-cni"}, null, {}]}`
	if got := pluginsOf(t, "nftables", former); got != "[{bridge } {portmap nftables} {istio-cni } {bandwidth }]" {
		t.Errorf("got %s", got)
	}
}

func TestAUsersBandwidthPluginIsTheOnlyOne(t *testing.T) {
	text, err := planFor(cluster.Settings{}).CNIConfig("nftables", []byte(`{"plugins": [{"type": "bandwidth", "egressRate": 8000}]}`))
	must(t, err)
	if bytes.Count(text, []byte(`"type": "bandwidth"`)) != 1 || !bytes.Contains(text, []byte(`"egressRate": 8000`)) {
		t.Errorf("got %s", text)
	}
}

func FuzzCNIConfigSettles(f *testing.F) {
	f.Add([]byte(`{"plugins": [{"type": "bandwidth", "rate": 1e3}, {"type": []}]}`))
	f.Fuzz(func(t *testing.T, former []byte) {
		plan := planFor(cluster.Settings{})
		first, err := plan.CNIConfig("nftables", former)
		must(t, err)
		if second, _ := plan.CNIConfig("nftables", first); !bytes.Equal(first, second) {
			t.Fatalf("%s became %s", first, second)
		}
	})
}

func TestOnlyAConfigThatReplacesTheNetworkIsARival(t *testing.T) {
	for _, row := range []struct {
		name, text string
		rival      bool
	}{
		{"10-flannel.conflist", `{"name": "cbr0"}`, true},
		{"10-calico.conf", `{"name": "approved"}`, true},
		{"00-multus.conf", `{"clusterNetwork": "/host/etc/cni/net.d/10-flannel.conflist"}`, true},
		{"00-multus.conf", `{"clusterNetwork": "/host/etc/cni/net.d/10-rove.conflist"}`, false},
		{"00-multus.conf", `{"delegates": [{"name": "rove"}]}`, false},
		{"05-cilium.conflist", `{"plugins": [{"bridge": "rove0"}, {"type": "cilium-cni"}]}`, false},
		{"87-podman.conflist", `{"name": "podman"}`, false},
		{"10-flannel.conflist.before-rove", `{"name": "cbr0"}`, false},
	} {
		dir := t.TempDir()
		must(t, fsutil.Write(filepath.Join(dir, row.name), []byte(row.text), 0o644))
		if got := rivalConfigs(dir); (len(got) == 1) != row.rival {
			t.Errorf("%+v: got %s", row, got)
		}
	}
}

func TestNoConfigThatIsSetAsideIsLost(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "10-flannel.conflist")
	for _, text := range []string{"old", "new"} {
		must(t, fsutil.Write(path, []byte(text), 0o644))
		_, err := setAside(path)
		must(t, err)
	}
	must(t, restoreConfigs(dir))
	var got string
	for _, path := range datadir.Entries(dir) {
		text, err := os.ReadFile(path)
		must(t, err)
		got += fmt.Sprintf("%s=%s ", filepath.Base(path), text)
	}
	if got != "10-flannel.conflist=new 10-flannel.conflist.before-rove=old " {
		t.Errorf("got %s", got)
	}
}
