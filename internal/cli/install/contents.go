package install

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/base/programs"
	"rove/internal/config"
	"rove/internal/host/payload"
	"rove/internal/node/timeline"
)

// contents is a data directory, sorted by what uninstalling does with it.
type contents struct {
	// doomed are deleted, but for what is kept or foreign inside them.
	doomed []string
	// emptied are rove's own folders, which go if nothing is left in them.
	emptied []string
	kept    []string
	foreign []string
}

// The names of what rove puts in the folders that a person may well have, or use, too.
var (
	programName = named(append(payload.Names(), payload.Crictl+".yaml"), ``)
	logName     = either(named(timeline.Files, ``), named([]string{
		"rove", programs.Etcd, programs.Kine, programs.APIServer, programs.ControllerManager, programs.Scheduler, programs.Containerd,
		programs.Kubelet, programs.Proxy, programs.CoreDNS, programs.CoreDNSTrial, programs.APIBalancer, programs.MetricsServer, programs.Helm,
	}, `(-\d{4}-[\dT.-]+)?\.log`))
	socketName   = named([]string{"rove", "etcd", "api", "exit"}, `\.sock`)
	volumeName   = regexp.MustCompile(`^(\.?pvc-[0-9a-f-]{36}_|\.restore$)`)
	snapshotName = regexp.MustCompile(`-\d+\.snapshot(\.\d+\.tmp)?$`)
	tokenName    = regexp.MustCompile(`^\.?[0-9a-f]{12}-[0-9a-f]{8}(\.\d+\.tmp)?$`)
	setAsideName = regexp.MustCompile(`^server-until-\d{8}-\d{6}`)
)

// named matches these names with an ending, and what a crash leaves of writing such a file.
func named(names []string, ending string) *regexp.Regexp {
	name := `(` + strings.ReplaceAll(strings.Join(names, "|"), ".", `\.`) + `)` + ending
	return regexp.MustCompile(`^(` + name + `|\.` + name + `\.\d+\.tmp)$`)
}

func either(a, b *regexp.Regexp) *regexp.Regexp {
	return regexp.MustCompile(a.String() + "|" + b.String())
}

func sortContents(c config.Config, purge bool) (contents, error) {
	var s contents
	dir := c.DataDir
	// A mistyped --data-dir, such as /usr, has a bin as well.
	if !dir.IsRoves() {
		return s, nil
	}
	found, err := dir.Found()
	if err != nil {
		return s, err
	}
	s.sortFolder(dir.Bin(), programName, found, true)
	s.sortFolder(dir.Logs(), logName, found, true)
	s.sortFolder(dir.Sockets(), socketName, found, true)
	s.sortFolder(dir.Volumes(), volumeName, found, purge)
	s.sortFolder(dir.Snapshots(), snapshotName, found, purge)
	s.sortFolder(dir.KeptTokens(), tokenName, found, purge && !snapshotsSurvive(c))
	for _, folder := range []string{dir.Agent(), dir.Server(), dir.Node(), dir.Lock()} {
		if isElsewhere(folder) {
			s.doomed = append(s.doomed, datadir.Entries(folder)...) // or half a node would be left
		} else {
			s.doomed = append(s.doomed, folder)
		}
		s.foreign = append(s.foreign, inside(folder, found)...)
	}
	s.doomed = append(s.doomed, string(dir.Scratch()))
	if former := filepath.Join(string(dir), "new"); isScratch(former) {
		s.doomed = append(s.doomed, former)
	}
	setAside := slices.DeleteFunc(datadir.Entries(string(dir)), func(path string) bool { return !setAsideName.MatchString(filepath.Base(path)) })
	if purge {
		s.doomed = append(s.doomed, setAside...)
	} else {
		s.kept = slices.Concat(s.kept, userData(c, s.kept), setAside)
	}
	// These go last, and stay with whatever is kept, so that uninstalling can be done again.
	if len(s.kept) > 0 {
		s.kept = append(s.kept, dir.FormatFile())
	} else {
		s.doomed = append(s.doomed, dir.FormatFile(), dir.FoundFile())
	}
	s.doomed = existing(s.doomed)
	s.foreign = existing(s.foreign)
	return s, nil
}

// sortFolder tells rove's files in a folder from the rest. Unless they are to go, the folder is kept.
func (s *contents) sortFolder(folder string, ours *regexp.Regexp, found []string, toGo bool) {
	var own []string
	for _, path := range datadir.Entries(folder) {
		if ours.MatchString(filepath.Base(path)) && !slices.Contains(found, path) {
			own = append(own, path)
		} else {
			s.foreign = append(s.foreign, path)
		}
	}
	_, notLink := os.Readlink(folder)
	mounted, _ := mountinfo.Mounted(folder)
	switch {
	case !toGo && len(own) > 0:
		s.kept = append(s.kept, folder)
	case notLink == nil: // it leads outside the data directory
	case mounted:
		s.doomed = append(s.doomed, folder) // which leaves it alone, and says so
	default:
		s.doomed = append(s.doomed, own...)
		if !slices.Contains(found, folder) {
			s.emptied = append(s.emptied, folder)
		}
	}
}

// isElsewhere reports whether a folder is a link or a mount point.
func isElsewhere(folder string) bool {
	_, notLink := os.Readlink(folder)
	mounted, _ := mountinfo.Mounted(folder)
	return notLink == nil || mounted
}

// snapshotsSurvive reports whether a purge leaves some, which then need their tokens.
func snapshotsSurvive(c config.Config) bool {
	own := c.DataDir.Snapshots()
	folder := cmp.Or(c.Snapshots.Dir, own)
	outside := folder != own || isElsewhere(own)
	return c.S3.Enabled || outside && slices.ContainsFunc(datadir.Entries(folder), snapshotName.MatchString)
}

// userData returns the further places that hold what a person would miss.
func userData(c config.Config, already []string) (paths []string) {
	dir := c.DataDir
	for _, folder := range []string{c.LocalStoragePath, c.Snapshots.Dir, dir.Manifests(), dir.Static(), dir.Images()} {
		if len(datadir.Entries(folder)) > 0 && !slices.Contains(already, folder) {
			paths = append(paths, folder)
		}
	}
	return append(paths, existing([]string{dir.ServerToken()})...) // no snapshot opens without it
}

// isScratch recognises what an interrupted restore of the first release left, under a name that anyone might use.
func isScratch(folder string) bool {
	d := datadir.Dir(folder)
	return fsutil.Exists(d.EtcdMember()) && slices.Equal(datadir.Entries(folder), []string{d.Sockets(), d.Server()})
}

func inside(folder string, paths []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return !strings.HasPrefix(path+"/", folder+"/") })
}

func existing(paths []string) []string {
	return slices.DeleteFunc(paths, func(path string) bool { return !fsutil.Exists(path) })
}
