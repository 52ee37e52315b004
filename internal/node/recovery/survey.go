package recovery

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/config"
	"rove/internal/host/netmon"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/beacon"
	"rove/internal/mesh/join"
	"rove/internal/mesh/wire"
	"rove/internal/store/archive"
	"rove/internal/store/restore"
	"rove/internal/store/snapshots"
)

// findings are what is known of a cluster beyond this disk.
type findings struct {
	// servers has the address of each running one, by name.
	servers map[string]netip.AddrPort
	// epoch is the highest that was seen.
	epoch uint64
}

func (f *findings) noteEpoch(epoch uint64) {
	if epoch <= cluster.MaxEpoch {
		f.epoch = max(f.epoch, epoch)
	}
}

// lookAround asks the network and the snapshot stores. No answer is no error: a restore is for when much is broken.
func lookAround(ctx context.Context, c config.Config, m archive.Manifest) (findings, error) {
	host, err := netmon.Await(ctx)
	if err != nil {
		return findings{}, err
	}
	book, _ := fsutil.Load[addrbook.Stored](c.DataDir.Book())
	s := newSurvey(m.Record, slices.Concat(m.NodeInfos, book.NodeInfos))
	s.targets = append(s.targets, c.SeedTargets()...)
	for _, lan := range slices.Concat(host.Everyone(wellknown.IPv4), host.Everyone(wellknown.IPv6)) {
		s.members = append(s.members, netip.AddrPortFrom(lan, wellknown.BeaconPort))
	}
	found, err := s.run(ctx)
	found.noteSnapshots(ctx, c, m.Record.ID())
	return found, cmp.Or(context.Cause(ctx), err)
}

// storePatience bounds the wait for an S3 that the restore may not even need.
const storePatience = 10 * time.Second

func (f *findings) noteSnapshots(ctx context.Context, c config.Config, id cluster.ID) {
	ctx, cancel := context.WithTimeout(ctx, storePatience)
	defer cancel()
	stores, _ := snapshots.NewStores(c) // which has the folder, whatever is wrong with the bucket
	listed, _ := stores.List(ctx)
	for _, s := range listed {
		if s.Cluster == id {
			f.noteEpoch(restore.EpochAt(s.Revision))
		}
	}
}

// survey finds the running members of a cluster. It poses as none, so they note nothing and dial nobody.
type survey struct {
	record cluster.Record
	// members are where to send beacons.
	members []netip.AddrPort
	// targets are each host:port where a server may be.
	targets []string
}

const (
	beaconRounds = 3
	beaconPause  = 400 * time.Millisecond
	// surveyPatience bounds the whole.
	surveyPatience = 8 * time.Second
)

func newSurvey(record cluster.Record, infos []addrbook.Signed) survey {
	s := survey{record: record}
	for _, signed := range infos {
		entry, err := signed.Open(record.Trust().CA)
		if err != nil {
			continue
		}
		for _, addr := range entry.Addresses {
			s.members = append(s.members, netip.AddrPortFrom(addr, wellknown.BeaconPort))
		}
		s.targets = append(s.targets, entry.Seeds...)
		if entry.IsServer() {
			s.targets = slices.Concat(s.targets, entry.Direct(), entry.Named())
		}
	}
	return s
}

func (s survey) run(ctx context.Context) (findings, error) {
	ctx, cancel := context.WithTimeout(ctx, surveyPatience)
	defer cancel()
	found := findings{servers: map[string]netip.AddrPort{}}
	var mu sync.Mutex
	var wg sync.WaitGroup
	asked := map[string]bool{}
	ask := func(target string) {
		if asked[target] {
			return
		}
		asked[target] = true
		wg.Go(func() {
			for at, server := range s.identify(ctx, target) {
				mu.Lock()
				found.servers[server.Name] = at
				found.noteEpoch(server.Epoch)
				mu.Unlock()
			}
		})
	}
	for _, target := range s.targets {
		ask(target)
	}
	replies, err := s.call(ctx)
	for from, reply := range replies {
		if reply.Port != 0 {
			ask(netip.AddrPortFrom(from, reply.Port).String())
		}
		for _, server := range reply.Servers {
			ask(server.String())
		}
	}
	wg.Wait()
	for _, reply := range replies {
		found.noteEpoch(reply.Epoch)
	}
	return found, err
}

// identify returns the cluster's servers that answer at a target.
func (s survey) identify(ctx context.Context, target string) map[netip.AddrPort]cluster.Claim {
	network, servers := wire.OrSystem(nil), map[netip.AddrPort]cluster.Claim{}
	addrs, _ := network.Resolve(ctx, target)
	for _, at := range addrs {
		if claim, err := join.Identify(ctx, network, at, s.record.Trust().CA); err == nil {
			servers[at] = claim
		}
	}
	return servers
}

// call sends beacons. Servers reply, and so do the agents that have a server or know of a later epoch.
func (s survey) call(ctx context.Context) (map[netip.Addr]beacon.Beacon, error) {
	packet, err := beacon.Beacon{From: identity.NewKey().ID(), Epoch: s.record.Epoch}.Seal(s.record.BeaconKey)
	if err != nil {
		return nil, err
	}
	conn, err := net.ListenUDP("udp", nil)
	if err != nil {
		return nil, err
	}
	replies := map[netip.Addr]beacon.Beacon{}
	var listener sync.WaitGroup
	listener.Go(func() {
		for buffer := make([]byte, beacon.MaxSize); ; {
			n, from, err := conn.ReadFromUDPAddrPort(buffer)
			if err != nil {
				return
			}
			if reply, err := beacon.Open(buffer[:n], s.record.BeaconKey); err == nil {
				replies[from.Addr().Unmap()] = reply
			}
		}
	})
	for range beaconRounds {
		for _, member := range s.members {
			// Packets for a neighbour that is gone fill the socket's buffer, and must not hold up the rest.
			_ = conn.SetWriteDeadline(time.Now().Add(10 * time.Millisecond))
			_, _ = conn.WriteToUDPAddrPort(packet, member)
		}
		observe.Sleep(ctx, beaconPause)
	}
	conn.Close()
	listener.Wait()
	return replies, nil
}
