package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/host/cri"
	"rove/internal/host/payload"
	"rove/internal/kube/component"
)

// prepareRuntime writes containerd's files. Another runtime is linked to where rove and its tools look for
// containerd, and is given the CNI plugins that it lacks.
func (w *workloads) prepareRuntime() (err error) {
	settings := w.config.Runtime
	if settings.Socket != "" {
		err = errors.Join(os.RemoveAll(datadir.ContainerdSocket), os.Symlink(string(settings.Socket), datadir.ContainerdSocket), fsutil.MakeDir(datadir.CNIPlugins, 0o755))
		for _, plugin := range payload.CNIPlugins {
			if link := filepath.Join(datadir.CNIPlugins, plugin); !fsutil.Exists(link) && w.spec.Settings.Backend != cluster.NoBackend {
				err = errors.Join(err, os.Symlink(filepath.Join(w.config.DataDir.Bin(), plugin), link))
			}
		}
		return errors.Join(err, fsutil.Remove(component.ContainerdConfig(w.config.DataDir)))
	}
	best, err := cri.Snapshotter(component.ContainerdRoot(w.config.DataDir))
	if err != nil {
		return err
	}
	w.spec.Host.Snapshotter = cmp.Or(settings.Snapshotter, best)
	if w.registries, err = settings.Registries(); err != nil {
		return err
	}
	files, err := w.spec.ContainerdFiles(w.registries)
	if err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(w.spec.RegistryHosts()), fsutil.WriteAll(files), fsutil.MakeDir(settings.DropIns, 0o755))
}

func (w *workloads) importImages(ctx context.Context) {
	outside := w.config.Runtime.Socket
	w.persevere(ctx, "the container runtime", func(ctx context.Context) error {
		if err := w.runtime.Answers(ctx); err != nil {
			return fmt.Errorf("waiting for %s", cmp.Or(outside, datadir.ContainerdSocket))
		} else if outside != "" {
			return nil
		}
		return w.runtime.ImportPause(ctx, w.config.DataDir.Bin())
	})
	folder := cri.Folder{Path: w.config.DataDir.Images(), Runtime: w.runtime}
	observe.Loop{Every: time.Second, Step: func(ctx context.Context) error {
		w.conditions.Replace(health.ImageImport, folder.Scan(ctx))
		if !w.imported.Get() {
			w.imported.Set(true)
			w.console.Done("The container runtime is up")
		}
		return nil
	}}.Run(ctx)
}
