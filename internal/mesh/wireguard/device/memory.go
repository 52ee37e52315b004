package device

import (
	"os"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"golang.zx2c4.com/wireguard/conn"
	"golang.zx2c4.com/wireguard/device"
	"golang.zx2c4.com/wireguard/tun"
)

// wireguard-go holds each packet in 64 KiB, and queues as many as come. These gates bound that from outside, by having
// its readers wait while the kernel holds the rest.
const (
	// window is how many packets may be inside wireguard-go in one direction, beside the batch that is being read.
	window = 320
	// lostAfter is when packets that have not come out are taken to have been dropped. For a second after that it is
	// lostAgainAfter, or a flood of packets that are dropped would keep the reader waiting.
	lostAfter, lostAgainAfter = 20 * time.Millisecond, 200 * time.Microsecond
	// A spell in which fewer packets have passed is idle.
	spell, idlePackets = 5 * time.Second, 1000
)

// gate counts the packets of one direction.
type gate struct {
	inside atomic.Int64
	room   chan struct{}
	// passed is since the last spell began, and rests counts the times that load has ended.
	passed, rests atomic.Int64
}

func newGate() *gate { return &gate{room: make(chan struct{}, 1)} }

func (g *gate) enter(packets int) {
	g.inside.Add(int64(packets))
	g.passed.Add(int64(packets))
}

func (g *gate) leave(packets int) {
	// WireGuard's own packets only leave.
	if g.inside.Add(-int64(packets)) < 0 {
		g.inside.Store(0)
	}
	select {
	case g.room <- struct{}{}:
	default:
	}
}

// reader is one goroutine of wireguard-go's that reads into buffers.
type reader struct {
	*gate
	rested int64
	lost   time.Time
}

// await returns once the reader may go on. After load, it gives the kernel back the pages of the buffers, which only
// their reader can do safely.
func (r *reader) await(buffers [][]byte) {
	if rests := r.rests.Load(); rests != r.rested {
		r.rested = rests
		for _, b := range buffers {
			_ = unix.Madvise(b[:len(b)-len(b)%os.Getpagesize()], unix.MADV_DONTNEED)
		}
	}
	for r.inside.Load() > window {
		patience := lostAfter
		if time.Since(r.lost) < time.Second {
			patience = lostAgainAfter
		}
		select {
		case <-r.room:
		case <-time.After(patience):
			r.inside.Store(0)
			if patience == lostAfter {
				r.lost = time.Now()
			}
		}
	}
}

// gates are those of the packets from pods, and to them.
type gates struct{ out, in *gate }

// trim gives memory back whenever load has ended, until done is closed.
func (g gates) trim(done <-chan struct{}) {
	ticks := time.NewTicker(spell)
	defer ticks.Stop()
	for loaded := false; ; {
		select {
		case <-done:
			return
		case <-ticks.C:
		}
		busy := g.out.passed.Swap(0)+g.in.passed.Swap(0) >= idlePackets
		if loaded && !busy {
			g.out.rests.Add(1)
			g.in.rests.Add(1)
			runtime.GC() // a pool is emptied by the second collection
			debug.FreeOSMemory()
		}
		loaded = busy
	}
}

type gatedTUN struct {
	tun.Device
	gates
	reader reader
}

func (t *gatedTUN) Read(buffers [][]byte, sizes []int, offset int) (int, error) {
	t.reader.await(buffers)
	n, err := t.Device.Read(buffers, sizes, offset)
	t.out.enter(n)
	return n, err
}

func (t *gatedTUN) Write(buffers [][]byte, offset int) (int, error) {
	defer t.in.leave(len(buffers))
	return t.Device.Write(buffers, offset)
}

type gatedBind struct {
	conn.Bind
	gates
}

func (b gatedBind) Open(port uint16) ([]conn.ReceiveFunc, uint16, error) {
	receivers, port, err := b.Bind.Open(port)
	for i, receive := range receivers {
		r := reader{gate: b.in}
		receivers[i] = func(buffers [][]byte, sizes []int, senders []conn.Endpoint) (int, error) {
			r.await(buffers)
			n, err := receive(buffers, sizes, senders)
			carrying := 0
			for i, size := range sizes[:n] {
				if size > device.MessageKeepaliveSize && buffers[i][0] == device.MessageTransportType {
					carrying++
				}
			}
			r.enter(carrying)
			return n, err
		}
	}
	return receivers, port, err
}

func (b gatedBind) Send(buffers [][]byte, to conn.Endpoint) error {
	defer b.out.leave(len(buffers))
	return b.Bind.Send(buffers, to)
}
