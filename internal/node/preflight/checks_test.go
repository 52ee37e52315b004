package preflight

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"rove/internal/base/datadir"
	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/cluster"
	"rove/internal/config"
	"rove/internal/host/nodeip"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// refuses checks that err is wrong usage and has this text, or with no text, that there is no error.
func refuses(t *testing.T, err error, want string) {
	t.Helper()
	if want == "" && err != nil || want != "" && (fault.ExitStatus(err) != 2 || !strings.Contains(err.Error(), want)) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func hostOn(iface, address string) nodeip.Snapshot {
	return nodeip.Snapshot{Interfaces: []nodeip.Interface{{Name: iface, Up: true, Addrs: []nodeip.Addr{{Prefix: netip.MustParsePrefix(address)}}}}}
}

func TestCheckNewCluster(t *testing.T) {
	for _, row := range []struct {
		iface, address string
		backend        cluster.Backend
		nodeIP, want   string
	}{
		{iface: "eth0", address: "192.168.1.2/24"},
		{iface: "eth0", address: "10.42.7.2/24", want: "cluster-cidr 10.42.0.0/16 overlaps this host's network 10.42.7.0/24"},
		{iface: "eth0", address: "10.43.0.2/16", want: "choose a free range with --service-cidr"},
		{iface: "rove0", address: "10.42.0.1/24"},
		{iface: "their-cni", address: "10.42.0.1/24", backend: cluster.NoBackend},
		{iface: "eth0", address: "10.1.0.2/8", backend: cluster.NoBackend, want: "overlaps"},
		{iface: "eth0", address: "fd00::2/64", nodeIP: "fd00::2/128", want: "node-ip has no IPv4 address"},
	} {
		c := config.Config{Cluster: cluster.Settings{Backend: row.backend}}
		if row.nodeIP != "" {
			c.NodeIPs = []config.Range{{Prefix: netip.MustParsePrefix(row.nodeIP)}}
		}
		refuses(t, CheckNewCluster(c, hostOn(row.iface, row.address)), row.want)
	}
}

func TestCheckFiles(t *testing.T) {
	for _, row := range []struct {
		file string
		set  func(*config.Config)
		want string
	}{
		{"kubelet/a.conf", func(*config.Config) {}, ""},
		{"kubelet/a.yaml", func(*config.Config) {}, "the kubelet would not read"},
		{"kubelet/a.yaml", func(c *config.Config) { c.DisableAgent = true }, ""},
		{"other", func(c *config.Config) { c.ResolvConf = c.KubeletDropIns + "/absent" }, "resolv-conf: "},
		{"other", func(c *config.Config) { c.KubeconfigGroup = "no such group" }, "write-kubeconfig-group: "},
		{"other", func(c *config.Config) { c.Runtime.Default = "crun" }, "this host has no runtime crun"},
		{"bin/crun", func(c *config.Config) { c.Runtime.Default = "crun" }, ""},
		{"containerd/mine.toml", func(c *config.Config) { c.Runtime.Default = "mine" }, ""},
	} {
		dir := t.TempDir()
		t.Setenv("PATH", dir+"/bin")
		must(t, fsutil.Write(filepath.Join(dir, row.file), nil, 0o700))
		must(t, fsutil.Write(dir+"/registries.yaml", nil, 0o600))
		c := config.Config{KubeletDropIns: dir + "/kubelet", Runtime: config.Runtime{DropIns: dir + "/containerd", RegistriesFile: dir + "/registries.yaml"}}
		row.set(&c)
		refuses(t, CheckFiles(c), row.want)
	}
}

func TestInspect(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	for _, program := range []string{"crun", "containerd-shim-runsc-v1"} {
		must(t, fsutil.Write(filepath.Join(dir, program), nil, 0o700))
	}
	c := config.Config{KubeProxyArgs: []config.Arg{{Name: "proxy-mode", Value: "iptables"}}, KubeletArgs: []config.Arg{{Name: "cgroup-driver", Value: "cgroupfs"}}}
	host := Inspect(c)
	if host.ProxyMode != "iptables" || host.Systemd || host.Runtimes["crun"].Runc != dir+"/crun" || host.Runtimes["gvisor"].Shim != dir+"/containerd-shim-runsc-v1" {
		t.Errorf("got %+v", host)
	}
	faults := fmt.Sprint(CheckKernel(c))
	for _, want := range []string{"the command nft is not on the PATH", "the command iptables is not on the PATH"} {
		if !strings.Contains(faults, want) {
			t.Errorf("want %s in %s", want, faults)
		}
	}
}

func TestPortsFollowTheRole(t *testing.T) {
	for _, row := range []struct {
		role   cluster.Role
		noPods bool
		want   string
	}{
		{cluster.Agent, false, "[6443 6444 6446 10248 10250 10256]"},
		{cluster.Server, false, "[6443 6444 6445 6446 7443 10248 10250 10256 10257 10259]"},
		{cluster.Server, true, "[6443 6444 6445 6446 7443 10257 10259]"},
	} {
		c := config.Config{
			Role: row.role, DisableAgent: row.noPods, DataDir: datadir.Dir(t.TempDir()), APIPort: 7443, BalancerPort: 6444,
			Cluster: cluster.Settings{Backend: cluster.HostGW},
		}
		var numbers []uint16
		for _, p := range portsOf(c) {
			numbers = append(numbers, p.number)
		}
		slices.Sort(numbers)
		if got := fmt.Sprint(numbers); got != row.want {
			t.Errorf("%+v: got %s", row, got)
		}
	}
}

func TestPortInUse(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer l.Close()
	taken := port{protocol: "tcp", host: "127.0.0.1", number: l.Addr().(*net.TCPAddr).AddrPort().Port()}
	if err := taken.try(); !errors.Is(err, syscall.EADDRINUSE) {
		t.Errorf("got %v", err)
	}
}
