package pathmtu

import (
	"net"
	"testing"
	"time"

	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/mesh/beacon"
)

func TestSearchFindsEverySize(t *testing.T) {
	const limit = 1500
	for mtu := least; mtu <= limit+1; mtu++ {
		rounds := 0
		got := search(least, limit, func(sizes []int) (largest int) {
			rounds++
			for _, size := range sizes {
				if size <= mtu {
					largest = size
				}
			}
			return largest
		})
		if got != min(mtu, limit) || rounds > 4 || mtu >= limit && rounds > 1 {
			t.Fatalf("for %d: got %d in %d rounds", mtu, got, rounds)
		}
	}
}

func TestMeasureAPathThatDropsLargePackets(t *testing.T) {
	const mtu, headers = 1300, 28
	key := clustertest.New(t).Add("s1", cluster.Server).Membership.Trust.BeaconKey
	member, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer member.Close()
	go func() {
		packet := make([]byte, 2000)
		for n, from, err := member.ReadFromUDP(packet); err == nil; n, from, err = member.ReadFromUDP(packet) {
			if answer, asked := beacon.AnswerEcho(packet[:n], key, time.Now()); asked && n+headers <= mtu {
				_, _ = member.WriteToUDP(answer, from)
			}
		}
	}()
	if got, err := Measure(t.Context(), key, member.LocalAddr().(*net.UDPAddr).AddrPort(), 1500); got != mtu || err != nil {
		t.Errorf("got %d, %v", got, err)
	}
}
