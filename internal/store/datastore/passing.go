package datastore

import "rove/internal/cluster"

// NewPassingDoc returns a further document, which lasts for one epoch: it is in no snapshot, and after a restore or a
// cluster reset it is the zero value again.
func NewPassingDoc[T any](store Store, record cluster.Record, name string) *Doc[T] {
	return &Doc[T]{
		store: store, key: ownPrefix + name, optional: true,
		seal: func(v T) ([]byte, error) { return cluster.Seal(record, name, v) },
		open: func(sealed []byte) (zero T, _ error) {
			if _, epoch, err := cluster.Owner(sealed); err == nil && epoch < record.Epoch {
				return zero, nil
			}
			return cluster.Open[T](record, name, sealed)
		},
	}
}
