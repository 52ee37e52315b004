package component

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"

	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/config"
	"rove/internal/config/dsn"
	"rove/internal/config/registries"
)

func server() Node {
	n := Node{
		Member:   cluster.Member{Name: "s1", Role: cluster.Server, Seat: 1},
		Settings: cluster.Settings{}.WithDefaults(),
		Host:     Host{ProxyMode: "nftables", Snapshotter: "overlayfs"},
	}
	n.DataDir = "/d"
	n.APIPort = 6443
	return n
}

// hasArguments checks that args has each word of want, and nothing that starts like a word with a "!" before it.
func hasArguments(t *testing.T, args []string, want string) {
	t.Helper()
	for word := range strings.FieldsSeq(want) {
		unwanted, negated := strings.CutPrefix(word, "!")
		if negated && slices.ContainsFunc(args, func(a string) bool { return strings.HasPrefix(a, unwanted) }) || !negated && !slices.Contains(args, word) {
			t.Errorf("want %s in %q", word, args)
		}
	}
}

func TestAPIServerArgs(t *testing.T) {
	n := server()
	hasArguments(t, n.APIServerArgs(), `--anonymous-auth=false --authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction
		--advertise-address=192.0.0.42 --endpoint-reconciler-type=none --etcd-servers=unix:///d/run/etcd.sock --service-cluster-ip-range=10.43.0.0/16
		--service-account-issuer=https://kubernetes.default.svc.cluster.local --kubelet-preferred-address-types=Hostname,InternalIP
		--requestheader-allowed-names=front-proxy-client !--etcd-cafile !--v=`)

	n.Store = dsn.Endpoint{Kind: dsn.Etcd, URLs: []string{"https://a:2379", "https://b:2379"}, TLS: dsn.TLS{CA: "/ca", Cert: "/cert", Key: "/key"}}
	n.Egress = "disabled"
	n.Verbosity = 3
	hasArguments(t, n.APIServerArgs(), `--etcd-servers=https://a:2379,https://b:2379 --etcd-cafile=/ca --etcd-certfile=/cert --etcd-keyfile=/key
		--kubelet-preferred-address-types=InternalIP --v=3`)
}

func TestFlagsThatAUsersFlagExcludesAreLeftOut(t *testing.T) {
	for name, want := range map[string]string{
		"authorization-config":             "!--authorization-mode --anonymous-auth=false",
		"authentication-config":            "!--anonymous-auth --authorization-mode=Node,RBAC",
		"service-account-signing-endpoint": "!--service-account-key-file !--service-account-signing-key-file",
	} {
		n := server()
		n.Config.APIServerArgs = []config.Arg{{Name: name, Value: "/mine"}}
		hasArguments(t, n.APIServerArgs(), want+" --"+name+"=/mine --rove-members-file="+n.DataDir.Members())
	}
}

func TestControllersListenOnLoopback(t *testing.T) {
	n := server()
	hasArguments(t, n.ControllerManagerArgs(true), `--bind-address=127.0.0.1 --secure-port=10257 --leader-elect=true
		--cluster-signing-kubelet-client-key-file=/d/server/tls/client-ca.key --cluster-signing-kubelet-serving-key-file=/d/server/tls/serving-ca.key`)
	hasArguments(t, n.SchedulerArgs(false), "--bind-address=127.0.0.1 --secure-port=10259 --leader-elect=false --kubeconfig=/d/server/kube-scheduler.kubeconfig")
	hasArguments(t, n.MetricsServerArgs(), "--bind-address=127.0.0.1 --secure-port=6447 --tls-cert-file=/d/server/tls/metrics-serving.pem")
}

func TestEtcdCreatesOrForcesAClusterOnlyIfTold(t *testing.T) {
	n := server()
	own := "--initial-cluster=s1=" + n.Member.EtcdPeerURL()
	hasArguments(t, n.EtcdArgs(EtcdStart{Token: "t"}), own+" --initial-cluster-state=new --initial-cluster-token=t --peer-client-cert-auth=true !--force-new-cluster !--listen-metrics")
	hasArguments(t, n.EtcdArgs(EtcdStart{Others: []string{"https://b", "https://c"}}), own+",other_0=https://b,other_1=https://c --initial-cluster-state=existing !--force-new-cluster")
	hasArguments(t, n.EtcdArgs(EtcdStart{Alone: true}), "--force-new-cluster=true --data-dir=/d/server/etcd")
	hasArguments(t, n.EtcdRestoreArgs("t", "/db", "/to", 7), own+" --database=/db --data-dir=/to --bump-revision=7")
}

func TestKubeletIsToldAnAddressOnlyInACloud(t *testing.T) {
	n := server()
	n.NodeIPs = []config.Range{{Prefix: netip.MustParsePrefix("10.1.0.5/32")}}
	hasArguments(t, n.KubeletArgs(), "--hostname-override=s1 --cloud-provider=external !--node-ip")
	n.Config.KubeletArgs = []config.Arg{{Name: "cloud-provider", Value: "external"}}
	hasArguments(t, n.KubeletArgs(), "--node-ip=10.1.0.5")
	n.NodeIPs = []config.Range{{Prefix: netip.MustParsePrefix("10.1.0.0/24")}}
	hasArguments(t, n.KubeletArgs(), "!--node-ip")
}

// field returns a part of a configuration file.
func field(t *testing.T, unmarshal func([]byte, any) error, text []byte, path ...string) string {
	t.Helper()
	var value any
	if err := unmarshal(text, &value); err != nil {
		t.Fatal(err)
	}
	for _, name := range path {
		o, _ := value.(object)
		value = o[name]
	}
	return fmt.Sprint(value)
}

func TestOverlaysAreLaidOverFieldByField(t *testing.T) {
	n := server()
	hasArguments(t, n.ProxyArgs(), "--proxy-mode=nftables --cluster-cidr=10.42.0.0/16 --nodeport-addresses=0.0.0.0/0 !--config")

	n.KubeletOverlay = config.Overlay{"evictionHard": object{"nodefs.available": "1%"}, "clusterDomain": "", "maxPods": 20}
	n.ProxyOverlay = config.Overlay{"mode": "ipvs"}
	hasArguments(t, n.ProxyArgs(), "--config=/d/agent/kube-proxy.json !--proxy-mode")
	c := clustertest.New(t)
	files := n.AgentFiles(c.Add("a", cluster.Agent).Membership.Trust)
	for _, row := range [][3]string{
		{"kubelet", "evictionHard", "map[imagefs.available:5% memory.available:100Mi nodefs.available:1%]"},
		{"kubelet", "clusterDomain", "cluster.local"},
		{"kubelet", "maxPods", "20"},
		{"kubelet", "registerNode", "false"},
		{"kube-proxy", "mode", "ipvs"},
		{"kube-proxy", "clusterCIDR", "10.42.0.0/16"},
	} {
		if got := field(t, json.Unmarshal, files["/d/agent/"+row[0]+".json"], row[1]); got != row[2] {
			t.Errorf("%s: got %s", row, got)
		}
	}
}

func TestEveryServerReadsBothCiphers(t *testing.T) {
	record := clustertest.New(t).Record
	for cipher, want := range map[string][2]string{"": {"secretbox", "aescbc"}, "secretbox": {"secretbox", "aescbc"}, "aescbc": {"aescbc", "secretbox"}} {
		n := server()
		n.SecretsCipher = cipher
		if got := n.ciphers(record); len(got) != 2 || got[0][want[0]] == nil || got[1][want[1]] == nil {
			t.Errorf("%q: want %s", cipher, want)
		}
	}
}

func TestEveryCertificateThatIsNamedIsMade(t *testing.T) {
	n := server()
	record := clustertest.New(t).Record
	made := slices.Concat(slices.Collect(maps.Keys(n.ControlPlaneFiles(record))), slices.Collect(maps.Keys(n.EtcdFiles(record))))
	for _, b := range append(n.ControlPlaneBundles(record, nil, 0), n.EtcdBundle(record)) {
		made = append(made, b.Path)
	}
	for _, arg := range slices.Concat(n.APIServerArgs(), n.ControllerManagerArgs(true), n.SchedulerArgs(true), n.MetricsServerArgs(), n.EtcdArgs(EtcdStart{})) {
		if _, path, _ := strings.Cut(arg, "="); strings.HasPrefix(path, "/d/server/tls/") && !slices.Contains(made, path) {
			t.Errorf("nothing makes %s", arg)
		}
	}
}

func TestContainerdConfig(t *testing.T) {
	n := server()
	n.Host.Systemd = true
	n.Host.Runtimes = map[string]Runtime{"crun": {Runc: "/bin/crun"}, "kata": {Shim: "/bin/shim"}}
	n.Runtime.PauseImage = "a\"\n[b]"
	files, err := n.ContainerdFiles(registries.File{})
	if err != nil {
		t.Fatal(err)
	}
	const runtimes = "io.containerd.cri.v1.runtime containerd runtimes "
	for path, want := range map[string]string{
		runtimes + "runc options":                           "map[BinaryName:/d/bin/runc SystemdCgroup:true]",
		runtimes + "crun options":                           "map[BinaryName:/bin/crun SystemdCgroup:true]",
		runtimes + "kata":                                   "map[runtime_type:/bin/shim]",
		"io.containerd.cri.v1.images pinned_images sandbox": "a\"\n[b]",
	} {
		if got := field(t, toml.Unmarshal, files["/d/agent/containerd.toml"], strings.Fields("plugins "+path)...); got != want {
			t.Errorf("%s: got %s", path, got)
		}
	}
}

func TestOnlyAHostThatOwnsItsKernelRaisesTheConntrackLimit(t *testing.T) {
	for owns, want := range map[bool]string{true: "32768", false: "0"} {
		n := server()
		n.Host.OwnsKernel = owns
		hasArguments(t, n.ProxyArgs(), "--conntrack-max-per-core="+want)
		if got := field(t, json.Unmarshal, encode(n.proxyConfig()), "conntrack", "maxPerCore"); got != want {
			t.Errorf("owns %t: got %s", owns, got)
		}
	}
}
