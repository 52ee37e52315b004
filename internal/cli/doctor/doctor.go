// Package doctor looks for what is wrong with a node and the paths from it. It needs no API server, nor even
// a running rove, and changes nothing.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	"rove/internal/base/datadir"
	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/base/health"
	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/config"
	"rove/internal/host/netmon"
	"rove/internal/host/nodeip"
	"rove/internal/mesh/report"
	"rove/internal/node/adminapi"
	"rove/internal/node/preflight"
)

// Report is what "rove doctor -o json" prints.
type Report = report.Diagnosis

// examination is a diagnosis in the making.
type examination struct {
	report.Diagnosis
	paths []trial
}

// The codes that only the doctor finds.
const (
	NotRunning   health.Code = "not-running"
	Kernel       health.Code = "kernel"
	DiskFull     health.Code = "disk-full"
	Certificate  health.Code = "certificate"
	NoQuorum     health.Code = "no-quorum"
	StaleAddress health.Code = "stale-address"
	Unreachable  health.Code = "unreachable"
	PortBlocked  health.Code = "port-blocked"
	NAT          health.Code = "nat"
	MTUBlackHole health.Code = "mtu-black-hole"
	ClockSkew    health.Code = "clock-skew"
)

// Patient is the node to look at.
type Patient struct {
	Config config.Config
	// Status is nil if rove is not running.
	Status *adminapi.Status
}

func (r *examination) find(code health.Code, subject, remedy, cause string, args ...any) {
	r.Findings = append(r.Findings, report.Finding{Code: code, Subject: subject, Cause: fmt.Sprintf(cause, args...), Remedy: remedy})
}

// Examine makes every check.
func (p Patient) Examine(ctx context.Context) (report.Diagnosis, error) {
	r := examination{Diagnosis: report.Diagnosis{PassedOver: []report.Candidate{}, Peers: []report.Reach{}, Findings: []report.Finding{}}}
	host, err := netmon.Await(ctx)
	if err != nil {
		return r.Diagnosis, err
	}
	dir := p.Config.DataDir
	membership, _ := fsutil.Load[cluster.Membership](dir.Membership())
	memory, _ := fsutil.Load[netmon.Memory](dir.Address())
	settings := p.Config.NewCluster()
	if membership.Trust.Validate() == nil {
		settings = membership.Trust.Settings.WithDefaults()
		r.tryPaths(ctx, dir, membership)
	}
	if p.Status != nil {
		r.Detours = detours(p.Status.Peers, p.Config.WireGuardPort)
	}
	r.explainAddress(p, host, settings, memory.Choice)
	r.checkMachine(p.Config)
	r.checkCertificates(dir)
	r.checkPods(ctx, host, memory.Former)
	r.checkNode(p, host, settings)
	return r.Diagnosis, nil
}

func (r *examination) explainAddress(p Patient, host nodeip.Snapshot, settings cluster.Settings, last nodeip.Choice) {
	var second netip.Addr
	facts := nodeip.Facts{Snapshot: host, Family: settings.Primary(), Pin: p.Config.Demand(settings).Trackers()[0].Pin, Previous: last}
	if p.Status != nil {
		r.Address, second = p.Status.Address, p.Status.SecondAddress
	} else {
		facts.Pin.VPN = last.Addr
		r.Address, _ = nodeip.Choose(facts)
	}
	facts.Pin.VPN = r.Address.Addr
	for _, iface := range host.Interfaces {
		for _, a := range iface.Addrs {
			why := "it is usable, and the one chosen has the better claim"
			if !facts.Family.Has(a.Addr()) {
				why = "it is not in the cluster's primary family"
			}
			if a.Addr() != r.Address.Addr && a.Addr() != second && !wellknown.IsNodeLocal(a.Addr()) {
				r.PassedOver = append(r.PassedOver, report.Candidate{Address: a.Addr(), Interface: iface.Name, Why: cmp.Or(facts.Objection(iface, a), why)})
			}
		}
	}
}

// checkNode passes on what the running node knows.
func (r *examination) checkNode(p Patient, host nodeip.Snapshot, settings cluster.Settings) {
	var conditions []health.Condition
	if p.Status == nil {
		if missing := datadir.CheckDisk(p.Config.DataDir.Disks()...); missing != nil {
			cause, remedy := fault.Split(missing.Error())
			r.find(NotRunning, "", remedy, "rove is not running: %s", cause)
		} else {
			r.find(NotRunning, "", "start it; if it exits, its last lines say why", "rove is not running in %s", p.Config.DataDir)
		}
		for setting, message := range preflight.Overlaps(settings, host) {
			conditions = append(conditions, health.New(health.RangeOverlap, setting, message))
		}
	} else {
		conditions = p.Status.Conditions
		if d := p.Status.Datastore; d != nil && !d.Quorum && d.Location == "" {
			r.find(NoQuorum, "", "start more of its servers; if they are gone for good, stop rove here and run rove server --cluster-reset", "etcd has no quorum")
		}
	}
	for _, c := range conditions {
		if r.explains(c) {
			continue
		}
		cause, remedy := fault.Split(c.Message)
		r.find(c.Code, c.Subject, cmp.Or(remedy, c.Remedy, "rove keeps trying; if this lasts, see the logs in "+p.Config.DataDir.Logs()), "%s", cause)
	}
}

// explains reports whether c says that pods are cut off, and a path that was tried shows why.
func (r *examination) explains(c health.Condition) bool {
	return slices.ContainsFunc(r.paths, func(path trial) bool {
		return path.podsBlocked && (c.Code == health.CutOff || c.Code == health.PeerCutOff && c.Subject == path.Name)
	})
}
