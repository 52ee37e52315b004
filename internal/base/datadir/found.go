package datadir

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
)

// FoundFile lists what was in rove's folders before rove first used the directory. It is absent if nothing was.
func (d Dir) FoundFile() string { return d.join("found-before-rove.json") }

// ownName matches these patterns, and what a crash leaves of writing such a file.
func ownName(patterns ...string) *regexp.Regexp {
	name := `(` + strings.Join(patterns, "|") + `)`
	return regexp.MustCompile(`^(` + name + `|\.` + name + `\.\d+\.tmp)$`)
}

// The names that this rove, or a released one, puts at the top of its private folders.
var (
	nodeName  = ownName(`key\.pem`, `fenced`, `promoted`, `upgrade`, `(address|book|boots|build|hold|membership|on-move|resetting|trial)\.json`)
	agentName = ownName(
		`containerd(\.toml)?`, `images`, `registries`, `Corefile`, `node-hosts`, `resolv\.conf`, `client-ca\.crt`,
		`(kubelet|kube-proxy)\.json`, `(kubelet|network|dns)\.kubeconfig`, `(kubelet-client|kubelet-serving|network-client)\.pem`,
		`dns-(services|snippets)\.json`,
	)
	serverName = ownName(
		`etcd(\.restored|\.before-restore)?`, `db`, `tls`, `manifests`, `static`, `images`, `flex-volumes`,
		`audit`, `(admission|audit-policy)\.json`,
		`token`, `agent-token`, `hosts`, `members`, `removed`, `reset-unfinished`,
		`(backend|ballot|egress|etcd-seat|record|record\.pending|restoring|roster|volumes-\d+|yielding)\.json`,
		`(admin|kube-controller-manager|kube-scheduler|metrics-server)\.kubeconfig`,
	)
)

// strangers returns what someone has put in rove's private folders.
func (d Dir) strangers() (paths []string) {
	for folder, own := range map[string]*regexp.Regexp{d.Node(): nodeName, d.Agent(): agentName, d.Server(): serverName} {
		paths = append(paths, slices.DeleteFunc(Entries(folder), func(path string) bool { return own.MatchString(filepath.Base(path)) })...)
	}
	return paths
}

// Found returns the paths that are not rove's to move or delete: they were there before it, or it makes nothing of their name.
func (d Dir) Found() (paths []string, err error) {
	paths = d.strangers()
	if !fsutil.Exists(d.FoundFile()) {
		slices.Sort(paths)
		return paths, nil
	}
	names, err := fsutil.Load[[]string](d.FoundFile())
	if err != nil {
		return nil, fault.Errorf("cannot tell your files from rove's: %w", err).Remedy("move your own files out of %s, and delete that file", d)
	}
	for _, name := range names {
		paths = append(paths, d.join(name))
	}
	slices.Sort(paths)
	return slices.Compact(paths), nil
}

// IsNew reports whether no rove has used the directory, not even one whose format file has been lost.
func (d Dir) IsNew() bool {
	return !d.IsRoves() && !fsutil.Exists(d.Node("key.pem")) && !fsutil.Exists(d.Record())
}

// checkRoom refuses a new directory that has something of its own where rove would write.
func (d Dir) checkRoom() error {
	if !d.IsNew() {
		return nil
	}
	if fsutil.Exists(string(d.Scratch())) {
		return Occupied(string(d.Scratch()))
	}
	return nil
}

// Occupied is the error for a path of someone else's that rove would overwrite.
func Occupied(path string) error {
	return fault.Usagef("rove would overwrite %s, which it did not make", path).Remedy("move that away, or choose another --data-dir")
}

// noteFound writes FoundFile, if the directory is new.
func (d Dir) noteFound() error {
	if !d.IsNew() || fsutil.Exists(d.FoundFile()) {
		return nil
	}
	var found []string
	if lock, err := os.Stat(d.Lock()); err == nil && lock.Size() > 0 {
		found = append(found, d.Lock())
	}
	for _, folder := range []string{d.Bin(), d.Logs(), d.Sockets(), d.Volumes(), d.Snapshots()} {
		if fsutil.Exists(folder) {
			found = append(found, folder)
			found = append(found, Entries(folder)...)
		}
	}
	// People prepare these for rove, which takes them over.
	handedOver := []string{d.Manifests(), d.Static(), d.Images(), d.Agent("containerd"), d.ServerToken(), d.AgentToken(), d.EtcdMember()}
	inner := []string{d.Etcd(), filepath.Dir(d.SQLite()), d.Server("tls")}
	for _, folder := range append([]string{d.Node(), d.Server(), d.Agent()}, inner...) {
		if info, err := os.Lstat(folder); err == nil && info.Mode().IsRegular() {
			found = append(found, folder)
		}
		for _, path := range Entries(folder) {
			if !slices.Contains(handedOver, path) && !slices.Contains(inner, path) {
				found = append(found, path)
			}
		}
	}
	if found == nil {
		return nil
	}
	for i, path := range found {
		found[i], _ = filepath.Rel(string(d), path)
	}
	return fsutil.Save(d.FoundFile(), found)
}

// Entries returns the paths of what is in a folder, but for a file system's own lost+found.
func Entries(folder string) (paths []string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if entry.Name() != "lost+found" {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	return paths
}
