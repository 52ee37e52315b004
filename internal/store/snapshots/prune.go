package snapshots

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"rove/internal/cluster"
	"rove/internal/config"
)

// Prune deletes this node's oldest snapshots of the configured name, or of every name. It returns where they were.
func (t Taker) Prune(ctx context.Context, everyName bool) (removed []string, err error) {
	stores, err := t.stores(ctx) // the folder must not fill up for a fault of the bucket's
	for _, s := range stores.all() {
		_, local := s.(folder)
		keep := t.Config.Snapshots.Retention
		if !local && stores.bucket.retention != nil {
			keep = *stores.bucket.retention
		}
		found, listErr := describe(ctx, s, func(name string) bool {
			// A bucket is shared, and only a full name tells node-1's series from big-node-1's.
			series := plainSeries(seriesOf(name))
			return series == t.series() || everyName && (series == config.OnDemand+"-"+t.Node || local && strings.HasSuffix(series, "-"+t.Node))
		})
		doomed := surplus(found, t.Record.ID(), keep, time.Now())
		if t.Config.Snapshots.Name == BeforeUpgradeName {
			doomed = spareWayBack(ctx, s, doomed)
		}
		gone, removeErr := remove(ctx, s, doomed)
		removed = append(removed, gone...)
		err = errors.Join(err, listErr, removeErr)
	}
	return removed, err
}

func seriesOf(name string) string { return fileName.FindStringSubmatch(name)[1] }

// surplus returns all but the newest keep of each of a cluster's series. A keep of zero keeps all.
//
// One that is dated after now is neither counted nor returned: either its clock was wrong, or this one is.
func surplus(found []Info, own cluster.ID, keep int, now time.Time) (doomed []Info) {
	found = slices.DeleteFunc(slices.Clone(found), func(s Info) bool { return s.Cluster != own || s.Created.After(now) })
	slices.SortFunc(found, func(a, b Info) int { return cmp.Or(b.Created.Compare(a.Created), cmp.Compare(b.Name, a.Name)) })
	seen := map[string]int{}
	for _, snapshot := range found {
		series := seriesOf(snapshot.Name)
		seen[series]++
		if keep > 0 && seen[series] > keep {
			doomed = append(doomed, snapshot)
		}
	}
	return doomed
}
