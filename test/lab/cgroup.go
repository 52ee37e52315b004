package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// hierarchy is one mounted cgroup hierarchy.
type hierarchy struct {
	kind, mountPoint, options string
	// own is the folder of the caller's cgroup.
	own string
}

func hierarchies() (all []hierarchy, err error) {
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return nil, err
	}
	memberships, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(mounts)) {
		before, after, _ := strings.Cut(line, " - ")
		mount, filesystem := strings.Fields(before), strings.Fields(after)
		if !strings.HasPrefix(filesystem[0], "cgroup") || !strings.HasPrefix(mount[4], "/sys/fs/cgroup") {
			continue
		}
		h := hierarchy{kind: filesystem[0], mountPoint: mount[4]}
		for membership := range strings.Lines(string(memberships)) {
			fields := strings.SplitN(strings.TrimSpace(membership), ":", 3)
			first, _, _ := strings.Cut(fields[1], ",")
			if h.kind == "cgroup2" && first == "" || slices.Contains(strings.Split(filesystem[2], ","), first) {
				h.options, h.own = fields[1], filepath.Join(h.mountPoint, strings.TrimPrefix(fields[2], mount[3]))
			}
		}
		all = append(all, h)
	}
	return all, nil
}

// makeCgroup makes a cgroup below the caller's in every hierarchy, and returns their folders.
func makeCgroup(path string) (dirs []string, err error) {
	all, err := hierarchies()
	if err != nil {
		return nil, err
	}
	for _, h := range all {
		if h.kind == "cgroup2" && len(all) == 1 {
			if h.own, err = delegate(h.own); err != nil {
				return nil, err
			}
		}
		dir := filepath.Join(h.own, path)
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return nil, err
		}
		// A new cpuset takes no process until it has been given processors and memory.
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			if inherited, err := os.ReadFile(filepath.Join(dir, "..", file)); err == nil && h.kind == "cgroup" {
				if err := os.WriteFile(filepath.Join(dir, file), inherited, 0); err != nil {
					return nil, err
				}
			}
		}
		dirs = append(dirs, dir)
	}
	return dirs, nil
}

// leaf is where the caller steps aside to on cgroup v2.
const leaf = "lab-caller"

// delegate lets the children of the caller's cgroup have controllers. On cgroup v2 that cgroup may then hold
// no process itself, so the caller has to be alone in it.
func delegate(own string) (parent string, err error) {
	if filepath.Base(own) == leaf {
		return filepath.Dir(own), nil
	}
	if err := errors.Join(os.MkdirAll(filepath.Join(own, leaf), 0o755), enter([]string{filepath.Join(own, leaf)}, os.Getpid())); err != nil {
		return "", err
	}
	available, err := os.ReadFile(filepath.Join(own, "cgroup.controllers"))
	if err != nil {
		return "", err
	}
	if err := os.WriteFile(filepath.Join(own, "cgroup.subtree_control"), []byte("+"+strings.Join(strings.Fields(string(available)), " +")), 0); err != nil {
		return "", fmt.Errorf("on cgroup v2 it needs a cgroup of its own, as from systemd-run --scope -p Delegate=yes: %w", err)
	}
	return own, nil
}

func enter(dirs []string, pid int) error {
	for _, dir := range dirs {
		if err := os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte(strconv.Itoa(pid)), 0); err != nil {
			return err
		}
	}
	return nil
}

// freeze stops or resumes every process in a cgroup.
func freeze(dirs []string, frozen bool) {
	state, flag := "THAWED", "0"
	if frozen {
		state, flag = "FROZEN", "1"
	}
	for _, dir := range dirs {
		if _, err := os.Stat(filepath.Join(dir, "freezer.state")); err == nil {
			_ = os.WriteFile(filepath.Join(dir, "freezer.state"), []byte(state), 0)
			return
		}
	}
	for _, dir := range dirs {
		_ = os.WriteFile(filepath.Join(dir, "cgroup.freeze"), []byte(flag), 0)
	}
}

// removeCgroups deletes the cgroups that match a pattern, waiting for their last processes to go.
func removeCgroups(pattern string) error {
	all, err := hierarchies()
	if err != nil {
		return err
	}
	var roots []string
	for _, h := range all {
		matches, _ := filepath.Glob(filepath.Join(strings.TrimSuffix(h.own, leaf), pattern))
		roots = append(roots, matches...)
	}
	for _, root := range roots {
		freeze([]string{root}, false)
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		var dirs []string
		for _, root := range roots {
			_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
				if err == nil && entry.IsDir() {
					dirs = append(dirs, path)
				}
				return nil
			})
		}
		err = nil
		for _, dir := range slices.Backward(dirs) {
			err = errors.Join(err, os.Remove(dir))
		}
		if err == nil || time.Now().After(deadline) {
			return err
		}
	}
}
