package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"rove/internal/base/fsutil"
)

// numberIn returns the number that a pattern's group finds in a file.
func numberIn(path string, pattern *regexp.Regexp) (number int64, found bool) {
	text, _ := os.ReadFile(path)
	match := pattern.FindSubmatch(text)
	if match == nil {
		return 0, false
	}
	number, err := strconv.ParseInt(string(match[1]), 10, 64)
	return number, err == nil
}

var (
	proportionalKiB = regexp.MustCompile(`Pss: +(\d+) kB`)
	anonymousKiB    = regexp.MustCompile(`Pss_Anon: +(\d+) kB`)
	writtenBytes    = regexp.MustCompile(`\nwrite_bytes: (\d+)`)
	readBytes       = regexp.MustCompile(`\nread_bytes: (\d+)`)
	v1Nanoseconds   = regexp.MustCompile(`(\d+)`)
	v2Microseconds  = regexp.MustCompile(`usage_usec (\d+)`)
)

// Memory is a proportional set size, in MiB. A page that another host maps too counts only in part.
type Memory struct {
	All float64
	// Anonymous is the part that is no file's, which the kernel cannot take back.
	Anonymous float64
}

// Plus returns a sum.
func (m Memory) Plus(other Memory) Memory {
	return Memory{m.All + other.All, m.Anonymous + other.Anonymous}
}

func (m Memory) String() string { return fmt.Sprintf("%.0f/%.0f", m.All, m.Anonymous) }

// Memory returns that of the host's processes, by their names. The lab's own first process is left out.
func (h *Host) Memory() map[string]Memory {
	sizes := map[string]Memory{}
	processes, _ := filepath.Glob(h.Path("/proc/[0-9]*"))
	for _, process := range processes {
		comm, _ := os.ReadFile(process + "/comm")
		anonymous, _ := numberIn(process+"/smaps_rollup", anonymousKiB)
		if size, found := numberIn(process+"/smaps_rollup", proportionalKiB); found && filepath.Base(process) != "1" {
			name := strings.TrimSpace(string(comm))
			sizes[name] = sizes[name].Plus(Memory{float64(size) / 1024, float64(anonymous) / 1024})
		}
	}
	return sizes
}

// Written returns how many bytes the host's living processes have sent to disks, by their names. A file system's journal is not in that.
func (h *Host) Written() map[string]int64 {
	written := map[string]int64{}
	processes, _ := filepath.Glob(h.Path("/proc/[0-9]*"))
	for _, process := range processes {
		comm, _ := os.ReadFile(process + "/comm")
		if bytes, _ := numberIn(process+"/io", writtenBytes); bytes > 0 && filepath.Base(process) != "1" {
			written[strings.TrimSpace(string(comm))] += bytes
		}
	}
	return written
}

// ReadMiB returns how much the host's living processes, and their children that have ended, have had fetched from disks.
func (h *Host) ReadMiB() (read float64) {
	files, _ := filepath.Glob(h.Path("/proc/[0-9]*/io"))
	for _, file := range files {
		bytes, _ := numberIn(file, readBytes)
		read += float64(bytes) / (1 << 20)
	}
	return read
}

// CPU returns the processor time that the host has used since it booted, in processes that have ended too.
func (h *Host) CPU() time.Duration {
	h.Helper()
	for _, dir := range h.cgroups {
		if used, found := numberIn(dir+"/cpuacct.usage", v1Nanoseconds); found {
			return time.Duration(used)
		}
		if used, found := numberIn(dir+"/cpu.stat", v2Microseconds); found {
			return time.Duration(used) * time.Microsecond
		}
	}
	h.Fatalf("no cgroup of %s accounts for processor time", h.Name)
	return 0
}

// ProcessCPU returns the processor time of one of the host's processes, and of its children that have ended.
func (h *Host) ProcessCPU(pid int) (used time.Duration) {
	h.Helper()
	const first, count, tick = 11, 4, 10 * time.Millisecond // counted from after the name; see proc_pid_stat(5)
	stat := h.Read(fmt.Sprintf("/proc/%d/stat", pid))
	for _, field := range strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])[first : first+count] {
		ticks, err := strconv.Atoi(field)
		h.Must(err)
		used += time.Duration(ticks) * tick
	}
	return used
}

// LimitMemory limits all of the host's processes together, with the pages of the files that they were first to read.
func (h *Host) LimitMemory(mib int) {
	h.Helper()
	for _, dir := range h.cgroups {
		for _, file := range []string{"memory.limit_in_bytes", "memory.max"} {
			if path := filepath.Join(dir, file); fsutil.Exists(path) {
				h.Must(os.WriteFile(path, []byte(strconv.Itoa(mib<<20)), 0))
				return
			}
		}
	}
	h.Fatalf("no cgroup of %s limits memory", h.Name)
}
