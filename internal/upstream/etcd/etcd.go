// Package etcd runs etcd's own programs.
package etcd

import (
	"fmt"
	"os"

	"github.com/spf13/pflag"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.etcd.io/etcd/server/v3/etcdmain"
	"go.uber.org/zap"
)

// Server is etcd.
func Server() int {
	etcdmain.Main(os.Args)
	return 0
}

// Restore is "etcdutl snapshot restore", for a database file that was a member's own.
func Restore() int {
	config := snapshot.RestoreConfig{SkipHashCheck: true, MarkCompacted: true}
	flags := pflag.NewFlagSet(os.Args[0], pflag.ExitOnError)
	flags.StringVar(&config.SnapshotPath, "database", "", "")
	flags.StringVar(&config.OutputDataDir, "data-dir", "", "")
	flags.StringVar(&config.Name, "name", "", "")
	flags.StringSliceVar(&config.PeerURLs, "initial-advertise-peer-urls", nil, "")
	flags.StringVar(&config.InitialCluster, "initial-cluster", "", "")
	flags.StringVar(&config.InitialClusterToken, "initial-cluster-token", "", "")
	flags.Uint64Var(&config.RevisionBump, "bump-revision", 0, "")
	_ = flags.Parse(os.Args[1:]) // it exits on an error
	if err := snapshot.NewV3(zap.NewNop()).Restore(config); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}
