package podprobe

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"rove/internal/builtin/podnet"
	"rove/internal/host/netmon"
)

const (
	podInterface    = "eth0"
	threadNamespace = "/proc/thread-self/ns/net"
)

// sandbox is a network namespace on the pod bridge, as a pod has. Only this process holds it, so the kernel removes
// it and its devices however rove ends.
type sandbox struct {
	// device is the host's end of its veth.
	device    string
	namespace *os.File
}

func newSandbox(bridge netlink.Link, device string, mac net.HardwareAddr, addrs []netip.Prefix) (*sandbox, error) {
	s := &sandbox{device: device}
	err := onOwnThread(func() (err error) {
		if err = unix.Unshare(unix.CLONE_NEWNET); err == nil {
			s.namespace, err = os.Open(threadNamespace)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("make a network namespace: %w", err)
	}
	if err := s.plug(bridge, mac, addrs); err != nil {
		s.close()
		return nil, fmt.Errorf("set up the device %s: %w", device, err)
	}
	return s, nil
}

func (s *sandbox) plug(bridge netlink.Link, mac net.HardwareAddr, addrs []netip.Prefix) error {
	s.unplug() // the kernel may not have got round to that of the last start
	attrs := netlink.NewLinkAttrs()
	attrs.Name = s.device
	attrs.MTU = bridge.Attrs().MTU
	attrs.MasterIndex = bridge.Attrs().Index
	attrs.Flags = net.FlagUp
	veth := &netlink.Veth{LinkAttrs: attrs, PeerName: podInterface, PeerHardwareAddr: mac, PeerNamespace: netlink.NsFd(s.namespace.Fd())}
	if err := netlink.LinkAdd(veth); err != nil {
		return err
	}
	return s.enter(func() error {
		inner, err := netlink.LinkByName(podInterface)
		if err != nil {
			return err
		}
		errs := []error{netlink.LinkSetUp(inner)}
		for _, addr := range addrs {
			own := &netlink.Addr{IPNet: netmon.IPNet(addr)}
			if addr.Addr().Is6() {
				own.Flags = unix.IFA_F_NODAD
			}
			outward := &netlink.Route{LinkIndex: inner.Attrs().Index, Gw: podnet.Gateway(addr.Masked()).Addr().AsSlice()}
			errs = append(errs, netlink.AddrAdd(inner, own), netlink.RouteAdd(outward))
		}
		return errors.Join(errs...)
	})
}

// isOn reports whether the sandbox is still plugged into the bridge as that is now.
func (s *sandbox) isOn(bridge netlink.Link) bool {
	device, err := netlink.LinkByName(s.device)
	if err != nil {
		return false
	}
	have, want := device.Attrs(), bridge.Attrs()
	return have.MasterIndex == want.Index && have.MTU == want.MTU && have.Flags&net.FlagUp != 0
}

func (s *sandbox) unplug() {
	if device, err := netlink.LinkByName(s.device); err == nil {
		_ = netlink.LinkDel(device)
	}
}

func (s *sandbox) close() {
	s.unplug()
	s.namespace.Close()
}

// enter runs work in the namespace. The sockets that it opens stay there.
func (s *sandbox) enter(work func() error) error {
	return onOwnThread(func() error {
		if err := setNamespace(s.namespace); err != nil {
			return err
		}
		return work()
	})
}

// dial is a dialer. address must not be a name, which would be looked up on other threads.
func (s *sandbox) dial(ctx context.Context, network, address string) (conn net.Conn, _ error) {
	err := s.enter(func() (err error) {
		conn, err = hostDial(ctx, network, address)
		return err
	})
	return conn, err
}

func (s *sandbox) listenUDP(port int) (conn *net.UDPConn, _ error) {
	err := s.enter(func() (err error) {
		conn, err = net.ListenUDP("udp", &net.UDPAddr{Port: port})
		return err
	})
	return conn, err
}

// onOwnThread runs work, which may change its thread's network namespace.
func onOwnThread(work func() error) error {
	result := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		// /proc/net shows the main thread's namespace to the whole process. While this holds that thread, work gets another.
		if unix.Gettid() == unix.Getpid() {
			defer runtime.UnlockOSThread()
			result <- onOwnThread(work)
			return
		}
		home, err := os.Open(threadNamespace)
		if err != nil {
			runtime.UnlockOSThread()
			result <- err
			return
		}
		defer home.Close()
		result <- work()
		// A thread that cannot go home stays locked, and so ends with this goroutine.
		if setNamespace(home) == nil {
			runtime.UnlockOSThread()
		}
	}()
	return <-result
}

func setNamespace(namespace *os.File) error {
	raw, err := namespace.SyscallConn()
	if err != nil {
		return err
	}
	held := raw.Control(func(fd uintptr) { err = unix.Setns(int(fd), unix.CLONE_NEWNET) })
	return errors.Join(held, err)
}
