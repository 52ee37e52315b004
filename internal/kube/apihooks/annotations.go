package apihooks

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	kubeletGroup = "system:nodes"
	// ownPrefix begins the annotations in which servers note on a Node whose it is, and which of its taints it asked for.
	ownPrefix = "rove/"
)

// CheckNodeAnnotations refuses a kubelet's change to rove's annotations on a Node. By those it could have a server take
// away an administrator's taint, which it may not do itself.
func CheckNodeAnnotations(groups []string, before, after map[string]string) error {
	if !slices.Contains(groups, kubeletGroup) {
		return nil
	}
	for _, key := range slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after))) {
		if strings.HasPrefix(key, ownPrefix) && before[key] != after[key] {
			return fmt.Errorf("a node may not change its annotation %s", key)
		}
	}
	return nil
}
