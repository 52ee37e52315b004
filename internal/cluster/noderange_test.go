package cluster_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
)

func TestNodeRangesOfSeveralSizesNeverOverlap(t *testing.T) {
	c := clustertest.New(t)
	for i, row := range []struct {
		bits int
		want string
	}{{22, "10.42.0.0/22"}, {22, "10.42.4.0/22"}, {0, "10.42.8.0/24"}, {22, "10.42.12.0/22"}, {26, "10.42.9.0/26"}} {
		c.Settings.NodeBitsIPv4 = row.bits
		if got := c.Add(fmt.Sprint("n", i), cluster.Agent).PodRange(); got.String() != row.want {
			t.Errorf("node %d got %s, want %s", i, got, row.want)
		}
	}
}

func TestNodeRangeSizeIsFixedByTheFirstServer(t *testing.T) {
	record, err := cluster.NewRecord(cluster.Settings{NodeBitsIPv4: 22}, "", "")
	if err != nil {
		t.Fatal(err)
	}
	resized, released := record.Settings, cluster.Settings{}.WithDefaults()
	if !resized.ResizesNodeRanges() || released.ResizesNodeRanges() {
		t.Error("only the cluster with a /22 needs servers that know of sizes")
	}
	for _, row := range []struct {
		has, stated cluster.Settings
		want        string
	}{
		{resized, cluster.Settings{}, "<nil>"},
		{resized, cluster.Settings{NodeBitsIPv4: 22}, "<nil>"},
		{resized, cluster.Settings{NodeBitsIPv4: 24}, "node-cidr-mask-size-ipv4 is 24 here, but 22 in the cluster"},
		{resized, cluster.Settings{NodeBitsIPv6: 80}, "is 80 here, but 64"},
		{released, cluster.Settings{NodeBitsIPv4: 24, NodeBitsIPv6: 80}, "<nil>"},
		{released, cluster.Settings{NodeBitsIPv4: 22}, "is 22 here, but 24"},
	} {
		if err := row.has.Agrees(row.stated); !strings.Contains(fmt.Sprint(err), row.want) {
			t.Errorf("%+v: got %v, want %s", row.stated, err, row.want)
		}
	}
	small := cluster.Settings{NodeBitsIPv4: 22, PodRanges: []netip.Prefix{netip.MustParsePrefix("10.42.0.0/23")}}
	if err := small.WithDefaults().Validate(); !strings.Contains(fmt.Sprint(err), "smaller than the /22") {
		t.Errorf("got %v", err)
	}
}
