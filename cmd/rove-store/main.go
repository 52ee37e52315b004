// Command rove-store holds the datastores. It is packed in rove.
package main

import (
	"os"

	"rove/internal/base/programs"
	"rove/internal/upstream/etcd"
	"rove/internal/upstream/kine"
)

func main() {
	os.Exit(programs.Mains{
		programs.Etcd:        etcd.Server,
		programs.EtcdRestore: etcd.Restore,
		programs.Kine:        kine.Server,
	}.Run())
}
