package podnet

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/containernetworking/cni/libcni"
)

// plugin stands in for every CNI plugin. As portmap it notes its calls, fails the check of all but the pod "intact",
// and has the runtime forget the pod "going".
const plugin = `#!/bin/sh
config=$(cat)
dir=${0%/*}
case $0:$config in *portmap:*'"prevResult"'*10.42.0.7*'"hostPort":80'*) echo "$CNI_COMMAND" >>"$dir/$CNI_CONTAINERID.log" ;; esac
case $CNI_COMMAND:$CNI_CONTAINERID in
CHECK:intact) ;;
CHECK:*) exit 1 ;;
DEL:going) rm -f "$dir"/results/*going* ;;
ADD:*) echo '{"cniVersion": "1.0.0", "ips": [{"address": "10.42.0.7/24"}]}' ;;
esac
`

func TestOnlyMissingHostPortsOfLivePodsComeBack(t *testing.T) {
	dir := t.TempDir()
	config, err := Plan{Own: Site{Pods: []netip.Prefix{netip.MustParsePrefix("10.42.0.0/24")}}}.CNIConfig("nftables", nil)
	network, parseErr := libcni.NetworkConfFromBytes(config)
	err = errors.Join(err, parseErr)
	for _, name := range []string{"bridge", "portmap", "bandwidth"} {
		err = errors.Join(err, os.WriteFile(dir+"/"+name, []byte(plugin), 0o700))
	}
	if err != nil {
		t.Fatal(err)
	}
	ports := map[string]any{"portMappings": []any{map[string]any{"hostPort": 80, "containerPort": 8080, "protocol": "tcp"}}}
	rows := []struct {
		pod, namespace string
		asked          map[string]any
		want           string
	}{
		{"flushed", dir, ports, "[CHECK DEL ADD]"},
		{"intact", dir, ports, "[CHECK]"},
		{"going", dir, ports, "[CHECK DEL ADD DEL]"},
		{"rebooted", dir + "/absent", ports, "[]"},
		{"portless", dir, nil, "[]"},
	}
	for _, row := range rows {
		pod := &libcni.RuntimeConf{ContainerID: row.pod, NetNS: row.namespace, IfName: "eth0", CapabilityArgs: row.asked}
		if _, err := libcni.NewCNIConfigWithCacheDir([]string{dir}, dir, nil).AddNetworkList(t.Context(), network, pod); err != nil {
			t.Fatal(err)
		}
		_ = os.Remove(filepath.Join(dir, row.pod+".log"))
	}

	if err := (HostPorts{Plugins: dir, cache: dir}).restore(t.Context()); err != nil {
		t.Fatal(err)
	}
	for _, row := range rows {
		calls, _ := os.ReadFile(filepath.Join(dir, row.pod+".log"))
		if got := fmt.Sprint(strings.Fields(string(calls))); got != row.want {
			t.Errorf("%s: got %s, want %s", row.pod, got, row.want)
		}
	}
}
