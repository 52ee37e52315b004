package datastore

import (
	"context"

	"rove/internal/cluster"
)

// ChangeImages writes the next cluster state, with the images that change returns.
func (d Docs) ChangeImages(ctx context.Context, change func(cluster.Images) (cluster.Images, error)) (cluster.SignedState, error) {
	return d.State.Update(ctx, func(old cluster.SignedState) (cluster.SignedState, error) {
		record := d.Record.Get()
		stored, err := old.Open(record.Trust())
		if err != nil && !old.IsZero() {
			return old, err
		}
		next, _ := stored.State.Next(record, cluster.Removals{}, nil)
		if next.Images, err = change(next.Images); err != nil {
			return old, err
		}
		return record.SignState(next)
	})
}

// FetchImages returns the images that the datastore lists now.
func (d Docs) FetchImages(ctx context.Context) (cluster.Images, error) {
	signed, err := d.State.Fetch(ctx)
	if err != nil || signed.IsZero() {
		return cluster.Images{}, err
	}
	stored, err := signed.Open(d.Record.Get().Trust())
	return stored.State.Images, err
}
