package preflight

import (
	"rove/internal/base/datadir"
	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
)

// checkNotAnothers refuses the data directory of k3s or RKE2, whose CA keys and token have the same paths as rove's.
func checkNotAnothers(dir datadir.Dir) error {
	for _, theirs := range []string{dir.Server("tls", "server-ca.key"), dir.Agent("client-kubelet.key")} {
		if dir.IsNew() && fsutil.Exists(theirs) {
			return fault.Usagef("data-dir: %s holds the data of k3s or RKE2, which rove cannot use and would overwrite", dir).
				Remedy("leave data-dir out, or give another")
		}
	}
	return nil
}
