package preflight

import (
	"fmt"
	"strings"
	"testing"

	"rove/internal/base/fsutil"
	"rove/internal/config"
)

func TestMissingFilesAreNamed(t *testing.T) {
	c := config.Config{DataDir: "/nowhere/data", APIServerArgs: []config.Arg{
		{Name: "audit-policy-file", Value: "/nowhere/audit.yaml"},
		{Name: "audit-log-path", Value: "/nowhere/audit.log"},
		{Name: "runtime-config", Value: "api/all=true"},
		{Name: "oidc-ca-file", Value: "/nowhere/data/server/tls/serving-ca.crt"},
		{Name: "authorization-config", Value: "/dev/null"},
	}}
	err := CheckArguments(t.Context(), c, "true")
	refuses(t, err, "kube-apiserver-arg audit-policy-file: stat /nowhere/audit.yaml")
	if strings.Count(fmt.Sprint(err), "/nowhere") != 1 {
		t.Errorf("only one of those files has to exist: %v", err)
	}

	c.KubeletArgs = []config.Arg{{Name: "config", Value: "/nowhere/kubelet.yaml"}}
	c.Hardening.AuditPolicy = "/nowhere/policy.yaml"
	refuses(t, CheckFiles(c), "kubelet-arg config: open /nowhere/kubelet.yaml")
	refuses(t, CheckFiles(c), "audit-policy-file: stat /nowhere/policy.yaml")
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
