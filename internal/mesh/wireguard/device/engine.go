package device

import (
	"fmt"
	"net"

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
	e := &engine{device.NewDevice(packets, conn.NewStdNetBind(), device.NewLogger(device.LogLevelSilent, "")), commands}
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
