package supervisor

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// protectedScore is the kubelet's own. It is below every pod's, and still lets the kernel end a process that has taken
// all the memory.
const protectedScore = -999

// ProtectFromOOM makes this process the OOM killer's last choice, and so each child that is not optional. Containers
// inherit nothing: the kubelet gives each a score of its own. A negative score is someone's choice, and stays.
func ProtectFromOOM() error {
	if score, err := oomScore(os.Getpid()); err != nil || score < 0 {
		return err
	}
	return setOOMScore(os.Getpid(), protectedScore)
}

// exposeToOOM takes the protection from a child that the node can do without.
func exposeToOOM(child *os.Process) {
	_ = setOOMScore(child.Pid, 0) // it fails only if the child has gone, or had no protection
}

func oomScore(pid int) (int, error) {
	text, err := os.ReadFile(oomScorePath(pid))
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(string(text)))
}

func setOOMScore(pid, score int) error {
	return os.WriteFile(oomScorePath(pid), []byte(strconv.Itoa(score)), 0)
}

func oomScorePath(pid int) string { return fmt.Sprintf("/proc/%d/oom_score_adj", pid) }
