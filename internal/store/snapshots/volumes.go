package snapshots

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/store/volumes"
)

// Snapshots with all volumes, with some and with none are three series, so that pruning one never touches another. No
// node's name has an underscore.
const (
	allVolumes  = "_volumes"
	someVolumes = "_some-volumes"
)

// plainSeries takes those marks off a series.
func plainSeries(series string) string {
	return strings.TrimSuffix(strings.TrimSuffix(series, allVolumes), someVolumes)
}

// Saved says where a snapshot is, and what it has of each volume, if it was to have them.
type Saved struct {
	Locations []string          `json:"locations"`
	Volumes   volumes.Inventory `json:"volumes"`
}

// savedFields is Saved without its methods.
type savedFields Saved

// MarshalJSON gives a plain list where it can, which is all that the first release's command reads.
func (s Saved) MarshalJSON() ([]byte, error) {
	if len(s.Volumes) == 0 {
		return json.Marshal(s.Locations)
	}
	return json.Marshal(savedFields(s))
}

// UnmarshalJSON reads either form.
func (s *Saved) UnmarshalJSON(text []byte) error {
	if json.Unmarshal(text, &s.Locations) == nil {
		return nil
	}
	return json.Unmarshal(text, (*savedFields)(s))
}

// Incomplete names the volumes that the snapshot should have, but lacks.
func (s Saved) Incomplete() error {
	var lacks []string
	for _, item := range s.Volumes.Missing() {
		lacks = append(lacks, fmt.Sprintf("%s (%s)", item.Volume, item.Missing))
	}
	if len(lacks) == 0 {
		return nil
	}
	return fault.Errorf("the snapshot is saved, but has no data for %d of %d volumes: %s", len(lacks), len(s.Volumes), strings.Join(lacks, "; ")).
		Remedy("mend that and save again; it does not count against the snapshots that have every volume")
}

// take saves a snapshot as the settings say: to a file, or else in the stores.
func (t Taker) take(ctx context.Context, file string) (s Saved, err error) {
	switch withVolumes := t.Config.Snapshots.Volumes; {
	case withVolumes && file == "":
		return t.saveWithVolumes(ctx)
	case withVolumes:
		if s.Volumes, err = t.writeWithVolumes(ctx, file); err == nil {
			t.announce(file)
		}
	case file == "":
		s.Locations, err = t.Save(ctx)
		return s, err
	default:
		err = t.Write(ctx, file)
	}
	s.Locations = []string{file}
	return s, err
}

func (t Taker) writeWithVolumes(ctx context.Context, path string) (volumes.Inventory, error) {
	header, manifest, entries, err := t.dump(ctx)
	if err != nil {
		return nil, err
	}
	var inventory volumes.Inventory
	err = writeFile(path, func(out io.Writer) (err error) {
		inventory, err = volumes.Write(ctx, volumes.Sparing(out, path), header, manifest, entries, t.Volumes)
		return err
	})
	if volumes.IsFull(err) {
		return nil, fault.Errorf("nothing was saved, since the disk has no room for the volumes: %w", err).
			Remedy("make room, or give a larger disk as --output or etcd-snapshot-dir")
	}
	if err != nil {
		return nil, err
	}
	return inventory, nil
}

// saveWithVolumes gives the file the name of a whole snapshot only once it is known to be one.
func (t Taker) saveWithVolumes(ctx context.Context) (s Saved, err error) {
	stores, storesErr := t.stores(ctx)
	name := stores.folder.newName(t.series() + someVolumes)
	t.sweep(stores.folder)
	if s.Volumes, err = t.writeWithVolumes(ctx, stores.folder.path(name)); err != nil {
		return s, err
	}
	if s.Incomplete() == nil {
		whole := stores.folder.newName(t.series() + allVolumes)
		if err := fsutil.Rename(stores.folder.path(name), stores.folder.path(whole)); err != nil {
			return s, err
		}
		name = whole
	}
	t.announce(stores.folder.path(name))
	s.Locations, err = stores.upload(ctx, name)
	return s, errors.Join(err, storesErr)
}

// takeScheduled is take, but falls back on the cluster's objects alone, which are small.
func (t Taker) takeScheduled(ctx context.Context) (locations []string, err error) {
	saved, err := t.take(ctx, "")
	if len(saved.Locations) > 0 || !t.Config.Snapshots.Volumes {
		return saved.Locations, errors.Join(err, saved.Incomplete())
	}
	locations, plainErr := t.Save(ctx)
	if len(locations) == 0 {
		return nil, plainErr
	}
	return locations, errors.Join(plainErr, fmt.Errorf("%s has no volumes, because with them: %w", locations[0], err))
}
