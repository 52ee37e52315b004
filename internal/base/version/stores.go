package version

import (
	"cmp"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"
)

// Stores holds the versions of the programs that keep data in a format of their own, by name.
type Stores map[string]string

// The names in Stores.
const (
	Etcd       = "etcd"
	Kine       = "kine"
	Containerd = "containerd"
)

var storeModules = map[string]string{
	"go.etcd.io/etcd/server/v3": Etcd, "github.com/k3s-io/kine": Kine, "github.com/containerd/containerd/v2": Containerd,
}

// OfAgent leaves out those that only a server runs.
func (s Stores) OfAgent() Stores {
	s = maps.Clone(s)
	delete(s, Etcd)
	delete(s, Kine)
	return s
}

// OwnStores returns the running binary's.
func OwnStores() Stores {
	stores := Stores{}
	info, known := debug.ReadBuildInfo()
	if !known {
		return stores
	}
	for _, module := range info.Deps {
		if name := storeModules[module.Path]; name != "" {
			stores[name] = cmp.Or(module.Replace, module).Version
		}
	}
	return stores
}

// Read returns why these programs cannot open what the writer's wrote: one is of an older minor version.
func (s Stores) Read(writer Stores) error {
	for _, name := range slices.Sorted(maps.Keys(writer)) {
		own, ownErr := version.ParseGeneric(s[name])
		others, othersErr := version.ParseGeneric(writer[name])
		if ownErr == nil && othersErr == nil && own.WithPatch(0).LessThan(others.WithPatch(0)) {
			return fmt.Errorf("%s %s cannot open the data of %[1]s %[3]s", name, s[name], writer[name])
		}
	}
	return nil
}
