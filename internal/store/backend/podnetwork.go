package backend

import (
	"context"
	"errors"
	"io/fs"
	"strings"

	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/cluster"
)

// stateBackend makes this server's flannel-backend the cluster's, and shows it if the two differ.
func (s *Sync) stateBackend(ctx context.Context) {
	if observe.Until(ctx, s.Stated.Get, &s.Stated) != nil {
		return
	}
	// The book is no input: a change that waits for a member is an error, and so is tried again.
	observe.Loop{Inputs: []observe.Source{s.Docs.Record}, Step: s.changeBackend, Report: s.Conditions.Reporter(health.BackendChange, "")}.Run(ctx)
}

func (s *Sync) changeBackend(ctx context.Context) error {
	stated, file := s.Config.Cluster.Backend, s.Config.DataDir.StatedBackend()
	settings := s.Docs.Record.Get().Settings.WithDefaults()
	last, err := fsutil.Load[cluster.BackendChoice](file)
	absent := errors.Is(err, fs.ErrNotExist)
	if absent {
		last.Backend, err = settings.Backend, nil
	}
	switch current := settings.CurrentBackend(); {
	case absent && settings.Changed.Revision == 0 && (stated == "" || stated == current):
		return nil // a cluster that has never changed needs no file
	case stated == "", stated == current:
		// What is left out is news when it is given again.
		return fsutil.Save(file, cluster.BackendChoice{Backend: stated, Revision: settings.Changed.Revision})
	case err != nil:
		return fault.Errorf("%w", err).Remedy("delete it to change the cluster to %s; otherwise correct flannel-backend to %s", stated, current)
	case !isNews(stated, last, settings.Changed):
		return fault.Errorf("flannel-backend is %s here, but the cluster has since changed to %s", stated, current).
			Remedy("correct the setting; to change back, restart this server once without it, and then with it")
	}
	s.Book.SetRoster(s.Docs.Roster.Get())
	if lacking := s.Book.Lacking(cluster.HasWireGuard); len(lacking) > 0 {
		return fault.Errorf("the cluster does not change to flannel-backend %s yet: %s could not follow", stated, strings.Join(lacking, ", ")).
			Remedy("upgrade rove there and start it, or remove the node; the change is then made")
	}
	record, err := s.Docs.Record.Update(ctx, func(r cluster.Record) (_ cluster.Record, err error) {
		r.Settings, err = r.Settings.WithBackend(stated)
		return r, err
	})
	if err != nil {
		return err
	}
	return fsutil.Save(file, record.Settings.Changed)
}

// isNews reports whether a server's setting should change the cluster. One that it had before should not, or a reboot
// would turn encryption off again. But it should if the cluster has been restored to a time before it.
func isNews(stated cluster.Backend, last, current cluster.BackendChoice) bool {
	return stated != last.Backend || current.Revision < last.Revision
}
