package device

import (
	"fmt"
	"net"
	"runtime/debug"

	"golang.zx2c4.com/wireguard/conn"
	"golang.zx2c4.com/wireguard/device"
	"golang.zx2c4.com/wireguard/ipc"
	"golang.zx2c4.com/wireguard/tun"

	"rove/internal/base/wellknown"
)

// engine is wireguard-go. It is configured through the socket that wg(8) knows, so the same code serves both kinds.
type engine struct {
	device   *device.Device
	commands net.Listener
}

func startEngine(name string) (*engine, error) {
	// Most of the heap is now buffers, which cost nothing to collect, and would allow as much garbage beside them.
	debug.SetGCPercent(10)
	socket, err := ipc.UAPIOpen(name)
	if err != nil {
		return nil, fmt.Errorf("open the socket of %s: %w", name, err)
	}
	defer socket.Close()
	commands, err := ipc.UAPIListen(name, socket)
	if err != nil {
		return nil, err
	}
	packets, err := tun.CreateTUN(name, wellknown.WireGuardMTU)
	if err != nil {
		commands.Close()
		return nil, fmt.Errorf("attach to %s: %w", name, err)
	}
	// Its errors are those of single packets, which a node that is cut off would log without end.
	log := device.NewLogger(device.LogLevelSilent, "")
	g := gates{out: newGate(), in: newGate()}
	e := &engine{device.NewDevice(&gatedTUN{packets, g, reader{gate: g.out}}, gatedBind{conn.NewStdNetBind(), g}, log), commands}
	go g.trim(e.device.Wait())
	go func() {
		for c, err := commands.Accept(); err == nil; c, err = commands.Accept() {
			go e.device.IpcHandle(c)
		}
	}()
	// Up now, so that a port which is taken fails the call that sets it.
	if err := e.device.Up(); err != nil {
		e.close()
		return nil, err
	}
	return e, nil
}

func (e *engine) close() {
	e.commands.Close()
	e.device.Close()
}
