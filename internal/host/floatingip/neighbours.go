package floatingip

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/mdlayher/arp"
	"github.com/mdlayher/ethernet"
	"github.com/mdlayher/ndp"
)

// A probe asks so many times, in case a packet is lost, and waits so long each time.
const (
	questions = 3
	answerIn  = 100 * time.Millisecond
)

// neighbours is ARP or NDP on one interface.
type neighbours interface {
	ask() error
	// answer returns the hardware address in the next packet, or nil if that is about another address.
	answer() (net.HardwareAddr, error)
	announce() error
	SetDeadline(time.Time) error
	Close() error
}

func (p Place) neighbours() (neighbours, error) {
	iface, err := net.InterfaceByName(p.Interface)
	if err != nil {
		return nil, err
	}
	if len(iface.HardwareAddr) == 0 {
		return nil, errors.New(p.Interface + " is no Ethernet or Wi-Fi interface")
	}
	if p.Addr.Is4() {
		client, err := arp.Dial(iface)
		return byARP{client, p.Addr}, err
	}
	conn, _, err := ndp.Listen(iface, ndp.LinkLocal)
	return byNDP{conn, iface.HardwareAddr, p.Addr}, err
}

// HardwareAddr returns that of an interface, or nothing.
func (Kernel) HardwareAddr(name string) string {
	iface, err := net.InterfaceByName(name)
	if err != nil {
		return ""
	}
	return iface.HardwareAddr.String()
}

// Probe returns the hardware addresses of the other machines that have the address.
func (Kernel) Probe(p Place) (owners []string, _ error) {
	n, err := p.neighbours()
	if err != nil {
		return nil, err
	}
	defer n.Close()
	for range questions {
		err = errors.Join(n.SetDeadline(time.Now().Add(answerIn)), n.ask())
		for err == nil {
			var owner net.HardwareAddr
			if owner, err = n.answer(); owner != nil && !slices.Contains(owners, owner.String()) {
				owners = append(owners, owner.String())
			}
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return nil, err
		}
	}
	return owners, nil
}

// Announce has the neighbours send the address's packets here.
func (Kernel) Announce(p Place) error {
	n, err := p.neighbours()
	if err != nil {
		return err
	}
	defer n.Close()
	return errors.Join(n.SetDeadline(time.Now().Add(answerIn)), n.announce())
}

type byARP struct {
	*arp.Client
	addr netip.Addr
}

// ask names no sender, so no neighbour's cache changes.
func (a byARP) ask() error      { return a.request(netip.IPv4Unspecified()) }
func (a byARP) announce() error { return a.request(a.addr) }

func (a byARP) request(sender netip.Addr) error {
	packet, err := arp.NewPacket(arp.OperationRequest, a.HardwareAddr(), sender, make(net.HardwareAddr, len(a.HardwareAddr())), a.addr)
	if err != nil {
		return err
	}
	return a.WriteTo(packet, ethernet.Broadcast)
}

func (a byARP) answer() (net.HardwareAddr, error) {
	packet, _, err := a.Read()
	if err != nil || packet.SenderIP != a.addr {
		return nil, err
	}
	return packet.SenderHardwareAddr, nil
}

type byNDP struct {
	*ndp.Conn
	own  net.HardwareAddr
	addr netip.Addr
}

func (n byNDP) ask() error {
	group, err := ndp.SolicitedNodeMulticast(n.addr)
	if err != nil {
		return err
	}
	return n.WriteTo(&ndp.NeighborSolicitation{TargetAddress: n.addr, Options: n.option(ndp.Source)}, nil, group)
}

func (n byNDP) announce() error {
	return n.WriteTo(&ndp.NeighborAdvertisement{Override: true, TargetAddress: n.addr, Options: n.option(ndp.Target)}, nil, netip.IPv6LinkLocalAllNodes())
}

func (n byNDP) option(d ndp.Direction) []ndp.Option {
	return []ndp.Option{&ndp.LinkLayerAddress{Direction: d, Addr: n.own}}
}

func (n byNDP) answer() (net.HardwareAddr, error) {
	message, _, _, err := n.ReadFrom()
	if advertisement, is := message.(*ndp.NeighborAdvertisement); is && advertisement.TargetAddress == n.addr {
		for _, option := range advertisement.Options {
			if owner, is := option.(*ndp.LinkLayerAddress); is {
				return owner.Addr, nil
			}
		}
	}
	return nil, err
}
