package snapshots

import (
	"context"
	"slices"

	"rove/internal/config"
)

const nameSetting = "etcd-snapshot-name"

// Request is the argument of a command about snapshots.
type Request struct {
	// Settings replace the server's own.
	Settings []config.Flag `json:"settings"`
	// File is where to save, if not in the snapshot stores, or the name to delete.
	File string `json:"file"`
}

// Service answers the commands about snapshots on a running server.
type Service struct {
	Taker Taker
}

// with returns the taker with other settings.
func (s Service) with(settings []config.Flag) (t Taker, err error) {
	t = s.Taker
	t.given = settings
	t.Config, err = t.Config.With(settings)
	return t, err
}

func (s Service) stores(ctx context.Context, r Request) (Stores, error) {
	t, err := s.with(r.Settings)
	if err != nil {
		return Stores{}, err
	}
	return t.stores(ctx)
}

// Save takes a snapshot, and returns where it is.
func (s Service) Save(ctx context.Context, r Request) (Saved, error) {
	t, err := s.with(append([]config.Flag{{Name: nameSetting, Value: config.OnDemand}}, r.Settings...))
	if err != nil {
		return Saved{}, err
	}
	return t.take(ctx, r.File)
}

// SaveNamed takes a snapshot without volumes under a name of rove's own, and prunes the older ones of that name.
func (s Service) SaveNamed(ctx context.Context, name string) ([]string, error) {
	t := s.Taker
	t.Config.Snapshots.Name = name
	saved, err := t.Save(ctx)
	if err != nil {
		return saved, err
	}
	_, _ = t.Prune(ctx, false) // one too many does no harm
	return saved, nil
}

// Prune deletes the oldest snapshots, and returns where they were.
func (s Service) Prune(ctx context.Context, r Request) ([]string, error) {
	t, err := s.with(r.Settings)
	if err != nil {
		return nil, err
	}
	named := slices.ContainsFunc(r.Settings, func(f config.Flag) bool { return f.Name == nameSetting })
	return t.Prune(ctx, !named)
}

// Delete deletes a snapshot, and returns where it was.
func (s Service) Delete(ctx context.Context, r Request) ([]string, error) {
	stores, err := s.stores(ctx, r)
	if err != nil {
		return nil, err
	}
	return stores.Delete(ctx, r.File, s.Taker.Record.ID())
}

// List describes every snapshot.
func (s Service) List(ctx context.Context, r Request) ([]Info, error) {
	stores, err := s.stores(ctx, r)
	if err != nil {
		return nil, err
	}
	return stores.List(ctx)
}
