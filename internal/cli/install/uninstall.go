package install

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/base/hostcmd"
	"rove/internal/base/programs"
	"rove/internal/builtin/netpol"
	"rove/internal/builtin/podnet"
	"rove/internal/builtin/servicelb/redirect"
	"rove/internal/cluster"
	"rove/internal/config"
	"rove/internal/host/firewall"
	"rove/internal/host/nft"
	"rove/internal/host/payload"
	"rove/internal/kube/component"
	"rove/internal/mesh/wireguard"
	"rove/internal/mesh/wireguard/plan"
)

// Step is one part of uninstalling. Each can be done again.
type Step struct {
	What string
	Do   func(context.Context) error
}

// Removal is the plan for taking a node off its machine.
type Removal struct {
	Steps []Step
	// Kept are the user's data, which only a purge deletes.
	Kept []string
	// Foreign are in rove's folders, but rove did not make them. They always stay.
	Foreign []string
	// Mounted are the mount points that the steps have met, and left alone.
	Mounted []string
}

func (r *Removal) add(what string, do func(context.Context) error) {
	r.Steps = append(r.Steps, Step{what, do})
}

// delete plans to delete the paths that exist.
func (r *Removal) delete(paths ...string) {
	paths = existing(paths)
	if len(paths) > 0 {
		r.add("Delete "+strings.Join(paths, ", "), func(context.Context) error { return r.remove(paths, r.Kept) })
	}
}

func (r *Removal) remove(paths, keep []string) (err error) {
	for _, path := range paths {
		mounted, failure := fsutil.RemoveTree(path, keep...)
		r.Mounted = append(r.Mounted, mounted...)
		err = errors.Join(err, failure)
	}
	return err
}

// clearDataDir looks again before it deletes, since rove may have run on after the plan was made.
func (r *Removal) clearDataDir(c config.Config, purge bool) error {
	now, err := sortContents(c, purge)
	if err != nil {
		return err
	}
	err = r.remove(now.doomed, slices.Concat(now.kept, now.foreign))
	for _, folder := range now.emptied {
		_ = syscall.Rmdir(folder)
	}
	return err
}

// PlanRemoval looks at the machine, and changes nothing. With purge, nothing of rove's in the data directory is kept.
func PlanRemoval(c config.Config, purge bool) (*Removal, error) {
	dir := c.DataDir
	// Without its disk, the node would neither leave its cluster nor lose its keys.
	if err := datadir.CheckDisk(dir.Disks()...); err != nil {
		return nil, err
	}
	contents, err := sortContents(c, purge)
	if err != nil {
		return nil, err
	}
	r := &Removal{Kept: contents.kept, Foreign: contents.foreign}
	main := SettingsFile()
	system := installedUnder()
	installed, dropIn := system.serves(dir), DropIn(cmp.Or(main, config.DefaultFile))
	if installed {
		r.add("Stop and disable "+filepath.Base(system.file), system.retire)
	}
	r.add("Stop rove", func(ctx context.Context) error { return Stop(ctx, dir) })

	membership, _ := fsutil.Load[cluster.Membership](dir.Membership())
	// The places outside the data directory are one node's only, and may be another Kubernetes's.
	running, _ := os.Readlink(datadir.Running)
	ranPods := running == string(dir) || running == "" && fsutil.Exists(component.Node{Config: c}.KubeletKubeconfig())
	if ranPods {
		r.planPods(dir)
	} else if relays(dir) {
		r.add("Stop the relay of pods' traffic", func(ctx context.Context) error { return wireguard.End(ctx, plan.Host) })
	}
	if dir.IsRoves() && payload.NoExec(string(dir)) {
		r.add("Unmount "+dir.Bin(), func(context.Context) error { return payload.RevokeExec(dir.Bin()) })
	}
	if running == string(dir) || running == "" && (installed || dir.IsRoves()) {
		r.add("Remove rove's rules from the host's firewalls", func(ctx context.Context) error {
			return firewall.Remove(ctx, membership.Trust.Settings.PodRanges)
		})
	}
	if ranPods {
		r.delete(datadir.Runtime) // not sooner: it lists what rove has put in firewalld's zones
	}
	ca := base64.StdEncoding.AppendEncode(nil, membership.Trust.CA.PEM())
	if text, _ := os.ReadFile(c.Kubeconfig); len(ca) > 0 && bytes.Contains(text, ca) {
		r.delete(c.Kubeconfig)
	}
	if dir.IsRoves() {
		r.add("Delete rove's files in "+string(dir), func(context.Context) error { return r.clearDataDir(c, purge) })
	}
	if ranPods || installed || main == "" && running == "" && dir.IsRoves() {
		r.delete(datadir.NotedDisks)
	}
	if installed {
		r.delete(dropIn, environFile, system.file)
		r.delete(system.programs()...)
	}
	if installed && system.file == openRC.file {
		r.delete(openRCLog)
	}
	folders := []string{string(dir)}
	if ranPods || installed {
		folders = append(folders, datadir.Kubelet, c.KubeletDropIns, c.Runtime.DropIns, filepath.Dir(dropIn), filepath.Dir(config.DefaultFile))
	}
	r.add("Delete the folders that are left empty", func(ctx context.Context) error {
		for _, folder := range folders {
			_ = syscall.Rmdir(folder)
		}
		if installed && systemd.running() {
			_, err := hostcmd.Run(ctx, "systemctl", "daemon-reload")
			return err
		}
		return nil
	})
	return r, nil
}

func (r *Removal) planPods(dir datadir.Dir) {
	r.add("Stop the containers, and unmount their volumes", func(ctx context.Context) error { return StopContainers(ctx, dir) })
	r.add("Remove rove's devices, routes and rules", func(ctx context.Context) error {
		return errors.Join(podnet.Remove(ctx), nft.Table{Name: netpol.Table}.Apply(ctx), nft.Table{Name: redirect.Table}.Apply(ctx))
	})
	shared := len(r.Steps)
	r.add("Remove the rules of kube-proxy, the kubelet and host ports", func(ctx context.Context) error {
		if fsutil.Exists(datadir.ProxyRan) {
			_ = children(dir).Job(ctx, programs.Proxy, nil, nil, "--cleanup") // it fails whenever a host lacks one kind of rules
		}
		return removeLeftRules(ctx)
	})
	inKubelet, _ := filepath.Glob(datadir.Kubelet + "/*")
	r.delete(append(inKubelet, "/var/log/pods", "/var/log/containers")...)
	for i, step := range r.Steps[shared:] {
		r.Steps[shared+i] = Step{step.What + ", unless another kubelet runs", func(ctx context.Context) error {
			if otherKubelet(ctx) {
				return nil
			}
			return step.Do(ctx)
		}}
	}
	for _, plugin := range payload.CNIPlugins {
		link := filepath.Join(datadir.CNIPlugins, plugin)
		if target, _ := os.Readlink(link); filepath.Dir(target) == dir.Bin() {
			r.delete(link)
		}
	}
}

// removeLeftRules removes what the kubelet and the portmap plugin never do.
func removeLeftRules(ctx context.Context) (err error) {
	for _, family := range []string{"ip", "ip6"} {
		// With a port still mapped, another runtime is using the table.
		if rules, absent := hostcmd.Run(ctx, "nft", "list", "table", family, "cni_hostport"); absent == nil && !strings.Contains(rules, "dnat") {
			_, failure := hostcmd.Run(ctx, "nft", "delete", "table", family, "cni_hostport")
			err = errors.Join(err, failure)
		}
		if rules, _ := hostcmd.Run(ctx, family+"tables-save"); strings.Contains(rules, "KUBE-KUBELET-CANARY") {
			others := slices.DeleteFunc(strings.Split(rules, "\n"), func(line string) bool { return strings.Contains(line, "KUBE-") })
			_, failure := hostcmd.Feed(ctx, strings.Join(others, "\n"), family+"tables-restore", "--wait")
			err = errors.Join(err, failure)
		}
	}
	return err
}
