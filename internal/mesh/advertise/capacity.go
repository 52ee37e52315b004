package advertise

import (
	"path/filepath"
	"runtime"

	"golang.org/x/sys/unix"

	"rove/internal/base/datadir"
	"rove/internal/cluster"
)

// HostCapacity measures this machine. What cannot be read is zero.
func HostCapacity() cluster.Capacity {
	var system unix.Sysinfo_t
	_ = unix.Sysinfo(&system)
	var disk unix.Statfs_t
	if unix.Statfs(datadir.Kubelet, &disk) != nil {
		_ = unix.Statfs(filepath.Dir(datadir.Kubelet), &disk) // where the kubelet will make its folder
	}
	return cluster.Capacity{
		CPUs:    int64(runtime.NumCPU()),
		Memory:  int64(system.Totalram) * int64(system.Unit),
		Storage: int64(disk.Blocks) * disk.Bsize,
	}
}
