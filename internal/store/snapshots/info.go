package snapshots

import "rove/internal/mesh/report"

// Info describes a snapshot.
type Info = report.Snapshot
