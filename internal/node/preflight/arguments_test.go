package preflight

import (
	"fmt"
	"strings"
	"testing"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/config"
)

func TestMissingFilesAreNamed(t *testing.T) {
	c := config.Config{DataDir: "/nowhere/data", APIServerArgs: []config.Arg{
		{Name: "audit-policy-file", Value: "/nowhere/audit.yaml"},
		{Name: "audit-log-path", Value: "/nowhere/audit.log"},
		{Name: "runtime-config", Value: "api/all=true"},
		{Name: "oidc-ca-file", Value: "/nowhere/data/server/tls/serving-ca.crt"},
		{Name: "authentication-config", Value: "/dev/null"},
	}}
	err := CheckArguments(t.Context(), c, always("true"))
	refuses(t, err, "kube-apiserver-arg audit-policy-file: stat /nowhere/audit.yaml")
	if strings.Count(fmt.Sprint(err), "/nowhere") != 1 {
		t.Errorf("only one of those files has to exist: %v", err)
	}

	c.KubeletArgs = []config.Arg{{Name: "config", Value: "/nowhere/kubelet.yaml"}}
	c.Hardening.AuditPolicy = "/nowhere/policy.yaml"
	refuses(t, CheckFiles(c), "kubelet-arg config: open /nowhere/kubelet.yaml")
	refuses(t, CheckFiles(c), "audit-policy-file: stat /nowhere/policy.yaml")
}

func TestAuthorizersHaveToLetComponentsIn(t *testing.T) {
	path := t.TempDir() + "/authorization.yaml"
	c := config.Config{DataDir: "/nowhere/data", APIServerArgs: []config.Arg{{Name: "authorization-config", Value: path}}}
	for authorizers, want := range map[string]string{
		"[{type: Node, name: a}, {type: RBAC}]": "<nil>",
		"[{type: Webhook}]":                     "<nil>",
		"[{type: RBAC}]":                        "own components would be refused",
		"[":                                     path + ": error converting YAML",
	} {
		must(t, fsutil.Write(path, []byte("authorizers: "+authorizers), 0o600))
		if got := fmt.Sprint(CheckArguments(t.Context(), c, always("true"))); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", authorizers, got, want)
		}
	}
}

func TestSysctlsOfTheProfile(t *testing.T) {
	root := t.TempDir()
	for name, value := range kubeletSysctls {
		must(t, fsutil.Write(root+"/"+strings.ReplaceAll(name, ".", "/"), []byte(value+"\n"), 0o600))
	}
	must(t, checkSysctls(root))
	must(t, fsutil.Write(root+"/kernel/panic", []byte("0\n"), 0o600))
	if err := checkSysctls(root); !strings.Contains(fmt.Sprint(err), "needs the kernel settings kernel.panic=10") {
		t.Errorf("got %v", err)
	}
}

func TestSELinuxIsRefusedOnlyWhereItIsOn(t *testing.T) {
	selinuxFS, c := t.TempDir(), config.Config{SELinux: true}
	must(t, checkSELinux(c, selinuxFS))
	must(t, fsutil.Write(selinuxFS+"/enforce", []byte("1"), 0o600))
	refuses(t, checkSELinux(c, selinuxFS), "SELinux is on here")
	must(t, checkSELinux(config.Config{}, selinuxFS))
	c.Runtime.Socket = "/run/other.sock"
	must(t, checkSELinux(c, selinuxFS))
}

func TestRegistriesFilesAreNamed(t *testing.T) {
	c := config.Config{DataDir: "/nowhere/data"}
	c.Runtime.RegistriesFile = t.TempDir() + "/registries.yaml"
	must(t, fsutil.Write(c.Runtime.RegistriesFile, []byte("configs: {a.example: {tls: {ca_file: /nowhere/ca.crt}}, b.example: {}}"), 0o600))
	refuses(t, CheckArguments(t.Context(), c, always("true")), "registries.yaml: stat /nowhere/ca.crt")
}

// fakeComponent answers in the words of upstream's.
const fakeComponent = `#!/bin/sh
case "$*" in
*--emulated-version=1.35*--version) ;;
*Gone=*--version) echo 'run.go:72] "command failed" err="unrecognized feature gate: Gone"'; exit 1 ;;
*--version) ;;
*--max-pods=many*) printf '%s\n' 'err="failed to parse kubelet flag: invalid argument \"many\" for \"--max-pods\" flag"'; exit 1 ;;
*--gone=*) echo "Error: unknown flag: --gone"; exit 1 ;;
*) echo "enabled ones (NodeRestriction, PodSecurity). Comma-delimited list: AlwaysPullImages, Priority. The order" ;;
esac
`

func TestComponentsAreAsked(t *testing.T) {
	binary := t.TempDir() + "/rove"
	must(t, fsutil.Write(binary, []byte(fakeComponent), 0o700))
	gone := config.Arg{Name: "feature-gates", Value: "A=true, Gone=true"}
	plugins := func(names string) []config.Arg { return []config.Arg{{Name: "enable-admission-plugins", Value: names}} }
	for _, row := range []struct {
		config config.Config
		want   string
	}{
		{config.Config{SchedulerArgs: []config.Arg{{Name: "v", Value: "2"}, {Name: "gone", Value: "1"}}}, "kube-scheduler has no flag gone"},
		{config.Config{KubeletArgs: []config.Arg{gone}}, "gates of kubelet: unrecognized feature gate: Gone"},
		{config.Config{ProxyOverlay: config.Overlay{"featureGates": map[string]any{"Gone": true}}}, "gates of kube-proxy: unrecognized"},
		{config.Config{APIServerArgs: []config.Arg{gone, {Name: "emulated-version", Value: "1.35"}}}, ""},
		{config.Config{KubeletArgs: []config.Arg{{Name: "max-pods", Value: "many"}}}, "kubelet does not take that value for max-pods"},
		{config.Config{EtcdArgs: []config.Arg{gone}}, ""},
		{config.Config{APIServerArgs: plugins("PodSecurity,Priority,NodeRestriction")}, ""},
		{config.Config{APIServerArgs: plugins("NodeRestriction,PodSecurityPolicy")}, "no admission plugin PodSecurityPolicy"},
	} {
		refuses(t, CheckArguments(t.Context(), row.config, always(binary)), row.want)
	}
}

func TestDataOfK3sIsNotOverwritten(t *testing.T) {
	for _, theirs := range []string{"/server/tls/server-ca.key", "/agent/client-kubelet.key"} {
		c := config.Config{DataDir: datadir.Dir(t.TempDir()), DisableAgent: true}
		must(t, CheckFiles(c))
		must(t, fsutil.Write(string(c.DataDir)+theirs, nil, 0o600))
		refuses(t, CheckFiles(c), "holds the data of k3s or RKE2")

		// A node that a released rove has made there goes on starting.
		must(t, fsutil.Write(c.DataDir.FormatFile(), nil, 0o600))
		must(t, CheckFiles(c))
	}
}

func always(path string) func(string) (string, error) {
	return func(string) (string, error) { return path, nil }
}
