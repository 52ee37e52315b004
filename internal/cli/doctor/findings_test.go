package doctor

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"testing"

	"rove/internal/base/datadir"
	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/base/health"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/config"
	"rove/internal/host/nodeip"
	"rove/internal/mesh/report"
	"rove/internal/node/adminapi"
	"rove/internal/store/datastore"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func hasFound(t *testing.T, r examination, codes, text string) {
	t.Helper()
	var found []health.Code
	for _, f := range r.Findings {
		found = append(found, f.Code)
		if f.Remedy == "" {
			t.Errorf("%s has no remedy", f.Code)
		}
	}
	if fmt.Sprint(found) != codes || !strings.Contains(fmt.Sprint(r.Findings), text) {
		t.Errorf("got %v, want %s with %q", r.Findings, codes, text)
	}
}

func TestJudge(t *testing.T) {
	type ports = map[string]bool
	open := ports{"6443/udp": true, "pods": true}
	for _, row := range []struct {
		path        trial
		codes, text string
	}{
		{trial{Reach: report.Reach{Ports: open, MTU: 1450, Skew: 2}}, "[]", ""},
		{trial{Reach: report.Reach{Ports: ports{"6443/udp": false, "pods": false}}}, "[unreachable]", "on any of 6443/udp, pods"},
		{trial{Reach: report.Reach{Ports: ports{"6443/udp": false, "pods": true}}}, "[port-blocked]", "nodes need it"},
		{trial{Reach: report.Reach{Ports: ports{"6443/udp": true, "pods": false}}}, "[port-blocked]", "pods need it"},
		{trial{Reach: report.Reach{Ports: ports{"6443/udp": true, "pods": false}}, podsBlocked: true, server: true, nat: "a1 is behind NAT"}, "[nat]", "a1 is behind NAT"},
		{trial{Reach: report.Reach{Ports: ports{"6443/udp": false, "pods": false}}, podsBlocked: true, nat: "a1 is behind NAT"}, "[nat]", "only WireGuard crosses NAT"},
		{trial{Reach: report.Reach{Ports: ports{"6443/udp": false, "pods": false}}, podsBlocked: true, server: true, nat: "a1 is behind NAT"}, "[unreachable]", ""},
		{trial{Reach: report.Reach{Ports: open}, nat: "a1 is behind NAT"}, "[]", ""},
		{trial{Reach: report.Reach{Ports: open, MTU: 1450, BlackHole: 1300}}, "[mtu-black-hole]", "interface to 1300"},
		{trial{Reach: report.Reach{Ports: open, MTU: 1350}}, "[mtu-black-hole]", "interface by 100"},
		{trial{Reach: report.Reach{Ports: open, Skew: 90}}, "[clock-skew]", "1m30s ahead of"},
		{trial{Reach: report.Reach{Ports: open, Skew: -3}}, "[clock-skew]", "3s behind"},
	} {
		var r examination
		row.path.backend.Label, row.path.podMTU = "pods", 1450
		r.judge(row.path)
		hasFound(t, r, row.codes, row.text)
	}
}

func interfaceAt(name string, prefixes ...string) nodeip.Interface {
	iface := nodeip.Interface{Name: name, Up: true}
	for _, prefix := range prefixes {
		iface.Addrs = append(iface.Addrs, nodeip.Addr{Prefix: netip.MustParsePrefix(prefix)})
	}
	return iface
}

func TestCheckNode(t *testing.T) {
	host := nodeip.Snapshot{Interfaces: []nodeip.Interface{interfaceAt("eth0", "10.42.7.2/24")}}
	failed := health.New(health.ImageImport, "a.tar", fault.Errorf("the disk is full").Remedy("make room").Error())
	for _, row := range []struct {
		status      *adminapi.Status
		codes, text string
	}{
		{nil, "[not-running range-overlap]", "10.42.7.0/24"},
		{&adminapi.Status{Datastore: &datastore.Status{Quorum: true}}, "[]", ""},
		{&adminapi.Status{Datastore: &datastore.Status{}}, "[no-quorum]", "--cluster-reset"},
		{&adminapi.Status{Datastore: &datastore.Status{Location: "db:5432"}}, "[]", ""},
		{&adminapi.Status{Conditions: []health.Condition{failed}}, "[image-import]", "a.tar the disk is full make room}"},
		{&adminapi.Status{Conditions: []health.Condition{{Code: health.API}}}, "[api]", "see the logs in /d/logs"},
	} {
		var r examination
		r.checkNode(Patient{Config: config.Config{DataDir: "/d"}, Status: row.status}, host, cluster.Settings{}.WithDefaults())
		hasFound(t, r, row.codes, row.text)
	}
}

func TestAddressOfAStoppedNodeIsExplained(t *testing.T) {
	host := nodeip.Snapshot{
		Interfaces: []nodeip.Interface{interfaceAt("eth0", "10.1.0.2/24", "fd00::2/64"), interfaceAt("eth1", "10.2.0.2/24")},
		Defaults:   []nodeip.Route{{Interface: "eth1"}},
	}
	var r examination
	r.explainAddress(Patient{}, host, cluster.Settings{}.WithDefaults(), nodeip.Choice{})
	const want = "10.2.0.2 [{10.1.0.2 eth0 it is usable, and the one chosen has the better claim} {fd00::2 eth0 it is not in the cluster's primary family}]"
	if got := fmt.Sprint(r.Address.Addr, r.PassedOver); got != want {
		t.Errorf("got %s", got)
	}
}

func TestDamagedCertificateIsFound(t *testing.T) {
	dir := datadir.Dir(t.TempDir())
	must(t, fsutil.Write(dir.Agent("kubelet.pem"), nil, fsutil.Private))
	var r examination
	r.checkCertificates(dir)
	hasFound(t, r, "[certificate]", "kubelet.pem is damaged")
}

func TestBundleHoldsNoSecret(t *testing.T) {
	t.Setenv("PATH", "") // so that none of the host's commands runs
	dir := datadir.Dir(t.TempDir())
	record := clustertest.New(t).Record
	must(t, fsutil.Save(dir.Record(), record))
	log := "the start" + strings.Repeat("\n", logTail) + "joining with " + record.ServerSecret + " or " + record.AgentSecret
	must(t, fsutil.Write(dir.Logs()+"/rove.log", []byte(log), fsutil.Private))
	secret, err := config.Lookup("datastore-endpoint")
	must(t, err)
	zipped, err := Patient{Config: config.Config{DataDir: dir}}.Bundle(t.Context(), report.Diagnosis{}, []config.Origin{
		{Setting: secret.Setting, Values: []string{"hunter2"}, From: "a flag"},
		{Setting: &config.Setting{Name: "node-name"}, Values: []string{"shed"}, From: "a flag"},
		{Setting: &config.Setting{Name: "debug"}, From: config.FromDefault},
	})
	must(t, err)
	plain, err := gzip.NewReader(bytes.NewReader(zipped))
	must(t, err)
	files := map[string]string{}
	archive := tar.NewReader(plain)
	for header, err := archive.Next(); err == nil; header, err = archive.Next() {
		text, err := io.ReadAll(archive)
		must(t, err)
		files[header.Name] = strings.TrimSpace(string(text))
	}
	for name, want := range map[string]string{
		"logs/rove.log": "joining with (secret) or (secret)",
		"settings.txt":  "datastore-endpoint [(secret)] from a flag\nnode-name [shed] from a flag",
	} {
		if got := files["rove-bundle/"+name]; got != want {
			t.Errorf("%s: got %.100q", name, got)
		}
	}
	if len(files) != 5 {
		t.Errorf("it has %d files, and not only the report, the status, the settings, the host and the log", len(files))
	}
}
