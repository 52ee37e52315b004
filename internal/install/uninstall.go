package install

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"rove/internal/atomicfile"
	"rove/internal/cluster"
	"rove/internal/component"
	"rove/internal/config"
	"rove/internal/datadir"
	"rove/internal/mounts"
	"rove/internal/nft"
	"rove/internal/payload"
	"rove/internal/podnet"
	"rove/internal/policy"
	"rove/internal/shell"
)

// Step is one part of uninstalling. Each can be done again.
type Step struct {
	What string
	Do   func(context.Context) error
}

// Removal is the plan for taking a node off its machine.
type Removal struct {
	Steps []Step
	// Kept are the user's own things, which stay.
	Kept []string
	// Mounted are the mount points that the steps have met, and left alone.
	Mounted []string
}

func (r *Removal) add(what string, do func(context.Context) error) {
	r.Steps = append(r.Steps, Step{what, do})
}

// delete plans to delete the paths that exist.
func (r *Removal) delete(paths ...string) {
	if paths = slices.DeleteFunc(paths, func(path string) bool { return !atomicfile.Exists(path) }); len(paths) > 0 {
		r.add("Delete "+strings.Join(paths, ", "), func(context.Context) (err error) {
			for _, path := range paths {
				err = errors.Join(err, r.removeTree(path))
			}
			return err
		})
	}
}

// removeTree deletes all of a tree but what is kept, and the folders that lead to that.
func (r *Removal) removeTree(path string) error {
	if slices.Contains(r.Kept, path) {
		return nil
	}
	if !slices.ContainsFunc(r.Kept, func(kept string) bool { return strings.HasPrefix(kept, path+"/") }) {
		mounted, err := mounts.RemoveTree(path)
		r.Mounted = append(r.Mounted, mounted...)
		return err
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		err = errors.Join(err, r.removeTree(filepath.Join(path, entry.Name())))
	}
	return err
}

// PlanRemoval looks at the machine, and changes nothing. With purge, nothing in the data directory is kept.
func PlanRemoval(c config.Config, purge bool) *Removal {
	r, dir := &Removal{}, c.DataDir
	for _, folder := range []string{dir.Volumes(), dir.Snapshots(), dir.Manifests(), dir.Server("static"), dir.Images()} {
		if entries, _ := os.ReadDir(folder); len(entries) > 0 && !purge {
			r.Kept = append(r.Kept, folder)
		}
	}
	if atomicfile.Exists(dir.ServerToken()) && !purge {
		r.Kept = append(r.Kept, dir.ServerToken()) // no snapshot opens without it
	}
	if r.Kept != nil {
		r.Kept = append(r.Kept, dir.FormatFile())
	}
	unitText, _ := os.ReadFile(unitFile)
	_, dropIn, installed := strings.Cut(string(unitText), settingsKey)
	dropIn, _, _ = strings.Cut(dropIn, "\n")
	if installed {
		r.add("Stop and disable "+service, func(ctx context.Context) error {
			_, err := shell.Run(ctx, "systemctl", "disable", service)
			if err == nil && underSystemd() {
				_, err = shell.Run(ctx, "systemctl", "stop", service)
			}
			return err
		})
	}
	r.add("Stop rove", func(ctx context.Context) error { return Stop(ctx, dir) })

	membership, _ := atomicfile.Load[cluster.Membership](dir.Membership())
	// The places outside the data directory are one node's only, and may be another Kubernetes's.
	if running, _ := os.Readlink(datadir.Running); running == string(dir) || running == "" && atomicfile.Exists(component.Node{Config: c}.KubeletKubeconfig()) {
		r.planPods(dir, membership.Trust.Settings)
	}
	authority := base64.StdEncoding.AppendEncode(nil, membership.Trust.Authority.PEM())
	if text, _ := os.ReadFile(c.Kubeconfig); len(authority) > 0 && bytes.Contains(text, authority) {
		r.delete(c.Kubeconfig)
	}
	// A mistyped --data-dir, such as /usr, has a bin as well.
	if dir.IsRoves() {
		r.delete(slices.DeleteFunc(dir.Parts(), func(part string) bool { return slices.Contains(r.Kept, part) })...)
	}
	if installed {
		r.delete(dropIn, environFile, unitFile)
		if bytes.Contains(unitText, []byte("ExecStart="+localBinary)) {
			r.delete(localBinary)
		}
	}
	r.add("Delete the folders that are left empty", func(ctx context.Context) error {
		for _, folder := range []string{string(dir), datadir.Kubelet, c.KubeletDropIns, c.Runtime.DropIns, filepath.Dir(dropIn), filepath.Dir(config.DefaultFile)} {
			_ = syscall.Rmdir(folder)
		}
		if installed && underSystemd() {
			_, err := shell.Run(ctx, "systemctl", "daemon-reload")
			return err
		}
		return nil
	})
	return r
}

func (r *Removal) planPods(dir datadir.Dir, settings cluster.Settings) {
	r.add("Stop the containers, and unmount their volumes", func(ctx context.Context) error { return StopContainers(ctx, dir) })
	r.add("Remove rove's and kube-proxy's devices, routes and rules", func(ctx context.Context) error {
		if atomicfile.Exists(datadir.ProxyRan) {
			_ = children(dir).Job(ctx, component.Proxy, nil, nil, "--cleanup") // it fails whenever a host lacks one kind of rules
		}
		return errors.Join(podnet.Remove(ctx, settings.PodRanges), nft.Table{Name: policy.Table}.Apply(ctx), removeLeftRules(ctx))
	})
	inKubelet, _ := filepath.Glob(datadir.Kubelet + "/*")
	for _, plugin := range payload.CNIPlugins {
		link := filepath.Join(datadir.CNIPlugins, plugin)
		if target, _ := os.Readlink(link); filepath.Dir(target) == dir.Bin() {
			r.delete(link)
		}
	}
	r.delete(append(inKubelet, "/var/log/pods", "/var/log/containers", datadir.Runtime)...)
}

// removeLeftRules removes what the kubelet and the portmap plugin never do.
func removeLeftRules(ctx context.Context) (err error) {
	for _, family := range []string{"ip", "ip6"} {
		// With a port still mapped, another runtime is using the table.
		if rules, absent := shell.Run(ctx, "nft", "list", "table", family, "cni_hostport"); absent == nil && !strings.Contains(rules, "dnat") {
			_, failure := shell.Run(ctx, "nft", "delete", "table", family, "cni_hostport")
			err = errors.Join(err, failure)
		}
		if rules, _ := shell.Run(ctx, family+"tables-save"); strings.Contains(rules, "KUBE-KUBELET-CANARY") {
			others := slices.DeleteFunc(strings.Split(rules, "\n"), func(line string) bool { return strings.Contains(line, "KUBE-") })
			_, failure := shell.Feed(ctx, strings.Join(others, "\n"), family+"tables-restore", "--wait")
			err = errors.Join(err, failure)
		}
	}
	return err
}
