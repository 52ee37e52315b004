package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/base/programs"
	"rove/internal/cluster"
	"rove/internal/config/registries"
	"rove/internal/host/cri"
	"rove/internal/host/payload"
	"rove/internal/host/supervisor"
	"rove/internal/kube/component"
)

// Runtime runs containerd, or uses another runtime that the settings name, and gives it images.
type Runtime struct {
	Node       component.Node
	Children   *supervisor.Supervisor
	Conditions *health.Conditions
	// Peers, if set, is whether containerd asks other nodes for images first.
	Peers observe.Reader[bool]

	// Client and Registries are set by Start.
	Client     *cri.Runtime
	Registries registries.File
	// Imported becomes true once each image that was there at the start has been tried.
	Imported observe.Value[bool]
}

func (r *Runtime) external() bool { return r.Node.Runtime.Socket != "" }

// Start prepares the runtime, and hands containerd to the supervisor.
func (r *Runtime) Start() (err error) {
	prepare := r.configureContainerd
	if r.external() {
		prepare = r.linkExternal
	}
	if err := prepare(); err != nil {
		return err
	}
	if r.Client, err = cri.Connect(r.Node.Host.Snapshotter); err != nil {
		return err
	}
	if !r.external() {
		r.Children.Start(r.Node.Child(programs.Containerd, component.ContainerdArgs(r.Node.DataDir), nil))
	}
	return nil
}

func (r *Runtime) configureContainerd() error {
	best, err := cri.Snapshotter(component.ContainerdRoot(r.Node.DataDir))
	if err != nil {
		return err
	}
	r.Node.Host.Snapshotter = cmp.Or(r.Node.Runtime.Snapshotter, best)
	// An overlay has mount options of its own, and a plain copy has its disk's.
	if root := component.ContainerdRoot(r.Node.DataDir); r.Node.Host.Snapshotter == "native" && payload.NoExec(root) {
		return fault.Errorf("%s is mounted noexec, so with the snapshotter native no container would start", root).
			Remedy("mount it with exec, or choose another --data-dir")
	}
	return r.writeContainerdFiles()
}

func (r *Runtime) writeContainerdFiles() (err error) {
	settings := r.Node.Runtime
	if r.Registries, err = settings.Registries(); err != nil {
		return err
	}
	return errors.Join(r.writeMirrors(r.Peers != nil && r.Peers.Get()), fsutil.MakeDir(settings.DropIns, 0o755))
}

// writeMirrors never leaves a registry without its file, since containerd reads them for each pull.
func (r *Runtime) writeMirrors(peers bool) error {
	mirrors := r.Registries
	mirrors.Peers = peers
	files, err := r.Node.ContainerdFiles(mirrors)
	if err != nil {
		return err
	}
	err = fsutil.WriteAll(files)
	for _, folder := range datadir.Entries(r.Node.RegistryHosts()) {
		if _, wanted := files[filepath.Join(folder, "hosts.toml")]; !wanted {
			err = errors.Join(err, os.RemoveAll(folder))
		}
	}
	return err
}

// FollowPeers tells rove's own containerd of each change of Peers, until ctx ends.
func (r *Runtime) FollowPeers(ctx context.Context, report func(error)) {
	if !r.external() {
		observe.Reconciler[bool]{Want: r.Peers, Resync: time.Hour, Report: report, Apply: func(_ context.Context, peers bool) error { return r.writeMirrors(peers) }}.Run(ctx)
	}
}

// linkExternal links the runtime to where rove and its tools look for containerd, and gives it the CNI plugins
// that it lacks.
func (r *Runtime) linkExternal() error {
	errs := []error{
		os.RemoveAll(datadir.ContainerdSocket),
		os.Symlink(string(r.Node.Runtime.Socket), datadir.ContainerdSocket),
		fsutil.MakeDir(datadir.CNIPlugins, 0o755),
		fsutil.Remove(component.ContainerdConfig(r.Node.DataDir)),
	}
	for _, plugin := range payload.CNIPlugins {
		link := filepath.Join(datadir.CNIPlugins, plugin)
		if !fsutil.Exists(link) && r.Node.Settings.Backend != cluster.NoBackend {
			errs = append(errs, os.Symlink(filepath.Join(r.Node.DataDir.Bin(), plugin), link))
		}
	}
	return errors.Join(errs...)
}

// Run keeps the runtime's programs executable, and imports the archives in the folder of images, until ctx ends.
func (r *Runtime) Run(ctx context.Context) {
	r.Conditions.Retry(ctx, "the container runtime", r.importPause)
	folder := cri.Folder{Path: r.Node.DataDir.Images(), Runtime: r.Client}
	reportPrograms := r.Conditions.Reporter(health.ComponentFailed, payload.Runc)
	observe.Loop{Every: time.Second, Step: func(ctx context.Context) error {
		reportPrograms(payload.AllowExec(r.Node.DataDir.Bin()))
		r.Conditions.Replace(health.ImageImport, folder.Scan(ctx))
		r.Imported.Set(true)
		return nil
	}}.Run(ctx)
}

func (r *Runtime) importPause(ctx context.Context) error {
	if err := r.Client.Answers(ctx); err != nil {
		return fmt.Errorf("waiting for %s", cmp.Or(r.Node.Runtime.Socket, datadir.ContainerdSocket))
	}
	if r.external() {
		return nil
	}
	return r.Client.ImportPause(ctx, r.Node.DataDir.Bin())
}
