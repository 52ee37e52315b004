package doctor

import (
	"context"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"rove/internal/base/clock"
	"rove/internal/base/datadir"
	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/config"
	"rove/internal/host/cri"
	"rove/internal/host/nodeip"
	"rove/internal/kube/credentials"
	"rove/internal/node/preflight"
)

const keepTime = "run a time service on every node, such as systemd-timesyncd or chrony"

func (r *examination) checkMachine(c config.Config) {
	for _, err := range preflight.CheckKernel(c) {
		if err != nil {
			cause, remedy := fault.Split(err.Error())
			r.find(Kernel, "", remedy, "%s", cause)
		}
	}
	if now := clock.Now(); now.Before(clock.Earliest) {
		r.find(ClockSkew, "", keepTime, "this machine's clock says %s", now.Format(time.DateOnly))
	}
	var seen []unix.Fsid
	for _, path := range []string{string(c.DataDir), c.DataDir.Server(), c.DataDir.Agent(), datadir.Kubelet} {
		for !fsutil.Exists(path) {
			path = filepath.Dir(path)
		}
		var disk unix.Statfs_t
		if unix.Statfs(path, &disk) != nil || slices.Contains(seen, disk.Fsid) {
			continue
		}
		seen = append(seen, disk.Fsid)
		// The kubelet evicts pods at 5%, and etcd takes 128 MiB at a time.
		if disk.Bavail*100 < disk.Blocks*7 || disk.Bavail*uint64(disk.Bsize) < 256<<20 || disk.Ffree*100 < disk.Files*2 {
			r.find(DiskFull, path, "make room; rove crictl rmi --prune deletes unused images",
				"the disk of %s has %d MiB of %d, and %d inodes, left", path, disk.Bavail*uint64(disk.Bsize)>>20, disk.Blocks*uint64(disk.Bsize)>>20, disk.Ffree)
		}
	}
}

func (r *examination) checkCertificates(dir datadir.Dir) {
	for _, held := range credentials.Inventory(dir) {
		if problem := held.Problem(); problem != "" {
			r.find(Certificate, held.Name, "rove renews it while it runs and reaches a server; rove certificate rotate says why it cannot", "%s %s", held.Path, problem)
		}
	}
}

// checkPods finds the containers whose environment has an address that the host has left.
func (r *examination) checkPods(ctx context.Context, host nodeip.Snapshot, former []netip.Addr) {
	former = slices.DeleteFunc(former, func(a netip.Addr) bool { _, held := host.Find(a); return held })
	runtime, err := cri.Connect("")
	if err != nil || len(former) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	containers, _ := runtime.Environments(ctx) // a runtime that is down has a finding of its own
	for _, c := range containers {
		for _, pair := range c.Environ {
			name, value, _ := strings.Cut(pair, "=")
			if i := slices.IndexFunc(former, func(a netip.Addr) bool { return mentions(value, a) }); i >= 0 {
				r.find(StaleAddress, c.Pod, "delete the pod, so that it starts again with the new one", "the pod %s has this host's former address %s in %s", c.Pod, former[i], name)
			}
		}
	}
}

func mentions(text string, addr netip.Addr) bool {
	alphabet := "0123456789."
	if addr.Is6() {
		alphabet = "0123456789abcdef:"
	}
	return slices.Contains(strings.FieldsFunc(text, func(c rune) bool { return !strings.ContainsRune(alphabet, c) }), addr.String())
}
