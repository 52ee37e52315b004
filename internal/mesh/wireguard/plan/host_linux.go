package plan

import "rove/internal/base/datadir"

// Host is this machine's. A reboot empties it.
const Host Dir = datadir.Runtime + "/wireguard"
