package snapshots

import (
	"slices"
	"testing"
)

func TestSurplus(t *testing.T) {
	var found []Info
	for _, name := range []string{"daily-s1-1000", "daily-s1-999", "daily-s1-1001", "daily-s1-1-5", "daily-s1-1-6", "daily-s1-1-7", "mine-s1-1"} {
		found = append(found, Info{Name: name + ".snapshot"})
	}
	ours := func(series string) bool { return series == "daily-s1" }
	if got := surplus(found, ours, 2); !slices.Equal(got, []Info{{Name: "daily-s1-999.snapshot"}}) {
		t.Errorf("got %v", got)
	}
	if got := surplus(found, ours, 0); got != nil {
		t.Errorf("with no limit, got %v", got)
	}
}
