package podprobe

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"rove/internal/base/wellknown"
)

func TestLeasesSparePodsAndOutlastARestart(t *testing.T) {
	dir := t.TempDir()
	ranges := []netip.Prefix{netip.MustParsePrefix("10.42.1.0/24"), netip.MustParsePrefix("fd00:42:0:1::/64")}
	leased := func(owner, want string) {
		t.Helper()
		if addrs, err := lease(dir, owner, ranges); fmt.Sprint(addrs, err) != want {
			t.Errorf("%s: got %v and %v, want %s", owner, addrs, err, want)
		}
	}
	pod := filepath.Join(dir, "10.42.1.254")
	must(t, create(pod, "a pod\r\neth0"))
	leased("one", "[10.42.1.253/24 fd00:42:0:1::fe/64] <nil>")
	leased("two", "[10.42.1.252/24 fd00:42:0:1::fd/64] <nil>")
	must(t, os.Remove(pod))
	leased("one", "[10.42.1.253/24 fd00:42:0:1::fe/64] <nil>")

	for n := uint32(2); n <= highestLease; n++ {
		must(t, os.WriteFile(filepath.Join(dir, wellknown.Nth(ranges[0], n).String()), nil, 0o600))
	}
	leased("three", "[] pods have every address of 10.42.1.0/24")
}

func TestLeasesStayInASmallRange(t *testing.T) {
	addrs, err := lease(t.TempDir(), "one", []netip.Prefix{netip.MustParsePrefix("10.42.0.64/26")})
	if got := fmt.Sprint(addrs, err); got != "[10.42.0.126/26] <nil>" {
		t.Errorf("got %s", got)
	}
}
