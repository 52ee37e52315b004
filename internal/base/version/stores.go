package version

import (
	"fmt"
	"maps"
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

// The Makefile sets these, to the versions of the modules in go.mod.
var etcdVersion, kineVersion, containerdVersion string

// OfAgent leaves out those that only a server runs.
func (s Stores) OfAgent() Stores {
	s = maps.Clone(s)
	delete(s, Etcd)
	delete(s, Kine)
	return s
}

// OwnStores returns the running binary's.
func OwnStores() Stores {
	return Stores{Etcd: etcdVersion, Kine: kineVersion, Containerd: containerdVersion}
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
