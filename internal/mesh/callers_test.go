package mesh

import (
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestKnocksLapseAndAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var k knocks
		addr := netip.MustParseAddr("10.1.0.0")
		for range maxKnocks + 10 {
			addr = addr.Next()
			k.add(addr)
		}
		if got := k.current(); len(got) != maxKnocks || !slices.Contains(got, addr) {
			t.Errorf("%d knocks, want %d with the latest among them", len(got), maxKnocks)
		}
		time.Sleep(knockLife / 2)
		k.add(addr)
		time.Sleep(knockLife/2 + time.Second)
		if got := k.current(); !slices.Equal(got, []netip.Addr{addr}) {
			t.Errorf("got %v, want only the one that knocked again", got)
		}
	})
}
