// Package device configures the WireGuard device that rove has made: the kernel's, or a TUN device on which this
// package runs wireguard-go.
package device

import (
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"golang.zx2c4.com/wireguard/wgctrl"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"rove/internal/base/wellknown"
)

// How soon Apply wants to be called again: while something is about to happen, and for drift.
const soon, later = 100 * time.Millisecond, 5 * time.Second

// Device is this host's.
type Device struct {
	client *wgctrl.Client
	memos  memos
	// index is that of the interface that was last configured, and engine is nil if that is the kernel's.
	index  int
	engine *engine
	// holder has the port while there is no device, or the kernel would answer each frame with an error.
	holder *net.UDPConn
}

// Apply brings the device to a config, and returns how soon to do so again.
func (d *Device) Apply(want Config) (again time.Duration, err error) {
	iface, absent := net.InterfaceByName(wellknown.WireGuard)
	if absent != nil {
		d.Close()
		if len(want.Peers) > 0 {
			return soon, nil // rove is about to make it
		}
		d.holder, err = net.ListenUDP("udp", &net.UDPAddr{Port: int(want.Port)})
		return later, err
	}
	again, err = d.configure(iface, want)
	if err != nil && !exists(iface) {
		return soon, nil // rove has just deleted it
	}
	return again, err
}

func exists(iface *net.Interface) bool {
	_, err := net.InterfaceByIndex(iface.Index)
	return err == nil
}

func (d *Device) configure(iface *net.Interface, want Config) (again time.Duration, err error) {
	if iface.Index != d.index {
		if err := d.open(iface); err != nil {
			return 0, err
		}
	}
	have, err := d.client.Device(iface.Name)
	if err != nil {
		return 0, fmt.Errorf("read %s: %w", iface.Name, err)
	}
	c := changeTo(want, have, d.memos, time.Now())
	for _, config := range []wgtypes.Config{{Peers: c.removals}, c.Config} {
		if config.PrivateKey == nil && config.ListenPort == nil && len(config.Peers) == 0 {
			continue
		}
		if err := d.client.ConfigureDevice(iface.Name, config); err != nil {
			return 0, fmt.Errorf("configure %s on UDP port %d: %w", iface.Name, want.Port, err)
		}
	}
	d.memos = c.memos
	if c.waiting {
		return soon, nil
	}
	return later, nil
}

func (d *Device) open(iface *net.Interface) (err error) {
	d.Close()
	// A client finds the kernel's WireGuard only if that is loaded by then.
	if d.client, err = wgctrl.New(); err != nil {
		return err
	}
	// A wireguard-go that was killed leaves its socket.
	if _, err = d.client.Device(iface.Name); errors.Is(err, os.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		d.engine, err = startEngine(iface.Name)
	}
	if err == nil {
		d.index = iface.Index
	}
	return err
}

// Close lets go of the device, which stays, with its routes. The kernel's goes on carrying traffic.
func (d *Device) Close() {
	if d.engine != nil {
		d.engine.close()
	}
	if d.client != nil {
		d.client.Close()
	}
	if d.holder != nil {
		d.holder.Close()
	}
	*d = Device{}
}
