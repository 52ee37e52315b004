package datadir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/moby/sys/mountinfo"

	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
)

// NotedDisks lists the mount points that rove has kept data under. It is outside the data directory, which may be
// on one of them.
const NotedDisks = "/etc/rove/disks"

const notedHeader = "# rove keeps data under these mount points, and waits for one that is not mounted.\n"

// ErrNotMounted is a disk that is missing. What lies under its empty mount point says nothing of what the disk holds.
var ErrNotMounted = errors.New("is not mounted")

// CheckDisk returns ErrNotMounted if one of the paths belongs on a disk that is not mounted now.
func CheckDisk(paths ...string) error { return machine.check(paths) }

// NoteDisk has CheckDisk expect the disks that the paths are on now. Without root it does nothing.
func NoteDisk(paths ...string) {
	// Temporary files are not worth waiting for.
	lasting := slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return within(path, os.TempDir()) })
	_ = machine.note(lasting)
}

// disks are the places that say where file systems belong, and where they are.
type disks struct {
	fstab, noted string
	mounts       func(mountinfo.FilterFunc) ([]*mountinfo.Info, error)
}

var machine = disks{fstab: "/etc/fstab", noted: NotedDisks, mounts: mountinfo.GetMounts}

func (d disks) check(paths []string) error {
	for _, path := range paths {
		if !filepath.IsAbs(path) {
			continue
		}
		resolved := resolve(path)
		present, err := d.holder(resolved)
		if err != nil {
			return err
		}
		missing := func(point string) bool {
			point = resolve(point)
			return within(resolved, point) && !within(present.Mountpoint, point)
		}
		// A node that has always run without a disk is not held up by a line that was left in fstab.
		listed := slices.DeleteFunc(column(d.fstab, 1), func(point string) bool { return missing(point) && nodeBelow(resolve(point), resolved) })
		for _, list := range []struct {
			file   string
			points []string
		}{{d.fstab, listed}, {d.noted, column(d.noted, 0)}} {
			if i := slices.IndexFunc(list.points, missing); i >= 0 {
				return fault.Errorf("%s belongs on the disk at %s, which %w", path, list.points[i], ErrNotMounted).
					Remedy("mount it; if that disk is gone for good, delete its line in %s", list.file)
			}
		}
	}
	return nil
}

// nodeBelow reports whether a folder on the way from point to path is a data directory with a node in it.
func nodeBelow(point, path string) bool {
	for ; within(path, point) && path != "/"; path = filepath.Dir(path) {
		if fsutil.Exists(Dir(path).Node("key.pem")) && fsutil.Exists(Dir(path).Membership()) {
			return true
		}
	}
	return false
}

// holder returns the mount that a resolved path is on.
func (d disks) holder(path string) (mountinfo.Info, error) {
	_, _ = os.Stat(path + "/.") // which wakes an automounter
	table, err := d.mounts(nil)
	holder := mountinfo.Info{Mountpoint: "/"}
	for _, mount := range table {
		if mount.FSType != "autofs" && within(path, mount.Mountpoint) && within(mount.Mountpoint, holder.Mountpoint) {
			holder = *mount
		}
	}
	return holder, err
}

// diskOf is holder, but looks through a folder that is mounted on itself, as sandboxes do: that is there without its mount.
func (d disks) diskOf(path string) (mountinfo.Info, error) {
	mount, err := d.holder(path)
	if err != nil || mount.Mountpoint == "/" {
		return mount, err
	}
	outer, err := d.holder(filepath.Dir(mount.Mountpoint))
	covered := filepath.Join(outer.Root, strings.TrimPrefix(mount.Mountpoint, outer.Mountpoint))
	if err == nil && mount.Major == outer.Major && mount.Minor == outer.Minor && mount.Root == covered {
		return d.diskOf(outer.Mountpoint)
	}
	return mount, err
}

var noting sync.Mutex

func (d disks) note(paths []string) error {
	noting.Lock()
	defer noting.Unlock()
	points := column(d.noted, 0)
	known := len(points)
	for _, path := range paths {
		if !filepath.IsAbs(path) {
			continue
		}
		mount, err := d.diskOf(resolve(path))
		if err != nil {
			return err
		}
		if mount.Mountpoint != "/" && mount.FSType != "tmpfs" && !slices.Contains(points, mount.Mountpoint) {
			points = append(points, mount.Mountpoint)
		}
	}
	if len(points) == known {
		return nil
	}
	text := []byte(notedHeader)
	for _, point := range points {
		text = fmt.Appendln(text, escaper.Replace(point))
	}
	return fsutil.Write(d.noted, text, 0o644)
}

// Both files write awkward characters in octal.
var (
	escaper = strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`)
	escaped = regexp.MustCompile(`\\[0-3][0-7]{2}`)
)

func column(file string, n int) []string {
	text, _ := os.ReadFile(file)
	return pathsIn(string(text), n)
}

// pathsIn returns the absolute paths in one column of a table like fstab.
func pathsIn(table string, n int) (paths []string) {
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		if len(fields) <= n || strings.HasPrefix(fields[0], "#") || !filepath.IsAbs(fields[n]) {
			continue
		}
		paths = append(paths, filepath.Clean(escaped.ReplaceAllStringFunc(fields[n], func(octal string) string {
			code, _ := strconv.ParseUint(octal[1:], 8, 8)
			return string([]byte{byte(code)})
		})))
	}
	return paths
}

// within reports whether path is folder, or is below it.
func within(path, folder string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(folder, "/")+"/")
}

// maxLinks is the kernel's limit too.
const maxLinks = 40

// resolve follows the links in an absolute path, also those that lead nowhere.
func resolve(path string) string {
	done, rest := "/", strings.Split(path, "/")
	for links := 0; len(rest) > 0; {
		next := filepath.Join(done, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(next)
		if err != nil || links == maxLinks {
			done = next
			continue
		}
		links++
		if filepath.IsAbs(target) {
			done = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return done
}
