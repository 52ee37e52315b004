package preflight

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"rove/internal/base/fsutil"
	"rove/internal/builtin/podnet"
	"rove/internal/cluster"
	"rove/internal/config"
	"rove/internal/kube/component"
)

func TestModulesFor(t *testing.T) {
	for _, row := range []struct {
		backend cluster.Backend
		host    component.Host
		want    string
	}{
		{cluster.VXLAN, component.Host{OwnsKernel: true}, "[br_netfilter nf_conntrack vxlan]"},
		{cluster.HostGW, component.Host{OwnsKernel: true, ProxyMode: "ipvs"}, "[br_netfilter nf_conntrack ip_vs]"},
		{cluster.VXLAN, component.Host{}, "[br_netfilter]"},
	} {
		var names []string
		for _, m := range modulesFor(podnet.TraitsOf(row.backend, cluster.Settings{}), row.host) {
			names = append(names, m.name)
		}
		if got := fmt.Sprint(names); got != row.want {
			t.Errorf("%+v: got %s", row, got)
		}
	}
}

func TestAMissingModuleIsNamed(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	must(t, fsutil.Write(filepath.Join(dir, "modprobe"), []byte("#!/bin/sh\n[ \"$*\" = '--dry-run on_disk' ]\n"), 0o700))
	must(t, module{name: "loaded", sign: dir}.check())
	must(t, module{name: "on_disk", sign: dir + "/absent"}.check())
	if err := (module{"vxlan", "pods", dir + "/absent"}).check(); !strings.Contains(fmt.Sprint(err), "no vxlan module, which pods need") {
		t.Errorf("got %v", err)
	}
}

func TestIPVSNeedsItsCommands(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	faults := fmt.Sprint(CheckKernel(config.Config{KubeProxyArgs: []config.Arg{{Name: "proxy-mode", Value: "ipvs"}}}))
	if !strings.Contains(faults, "the command iptables") || !strings.Contains(faults, "the command ipset") {
		t.Errorf("got %s", faults)
	}
}

func TestAMissingHostsFileIsNamed(t *testing.T) {
	folder := t.TempDir()
	if checkHostsFile(folder) != nil || checkHostsFile(folder+"/hosts") == nil {
		t.Error("it is not the missing one alone that is refused")
	}
}
