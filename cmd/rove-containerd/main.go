// Command rove-containerd holds containerd and its client. It is packed in rove.
package main

import (
	"os"

	"rove/internal/base/programs"
	"rove/internal/upstream/containerd"
)

func main() {
	os.Exit(programs.Mains{
		programs.Containerd: containerd.Daemon,
		programs.Ctr:        containerd.Ctr,
	}.Run())
}
