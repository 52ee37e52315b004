package floating

import (
	"crypto/sha256"
	"encoding/json"
	"net/netip"
	"time"

	"rove/internal/cluster/identity"
	"rove/internal/cluster/token"
	"rove/internal/mesh/wire"
)

// advert is what a node broadcasts on a LAN while it holds or wants addresses there. Whoever could replay one could as
// well answer ARP, so it carries no time.
type advert struct {
	From         identity.ID `json:"from"`
	HardwareAddr string      `json:"hardwareAddress"`
	Claims       []Claim     `json:"claims"`
}

// claimsPerAdvert keeps an advert within one packet.
const claimsPerAdvert = 12

var purpose = []byte("floating v1")

func (a advert) seal(key token.Key) ([]byte, error) {
	body, err := json.Marshal(a)
	return append(key.Prove(purpose, body), body...), err
}

func openAdvert(packet []byte, key token.Key) (a advert, ok bool) {
	if len(packet) < sha256.Size || !key.Proved(packet[:sha256.Size], purpose, packet[sha256.Size:]) {
		return a, false
	}
	err := json.Unmarshal(packet[sha256.Size:], &a)
	return a, err == nil
}

// Socket is the beacons' socket, from which it takes the adverts as the mesh reads it. So they need no port of their
// own in any firewall.
type Socket struct {
	wire.PacketConn
	key     token.Key
	adverts chan advert
}

// Share returns the socket for both the mesh and a Holder.
func Share(beacons wire.PacketConn, key token.Key) *Socket {
	return &Socket{beacons, key, make(chan advert, 64)}
}

// ReadFromUDPAddrPort returns the next packet that is no advert.
func (s *Socket) ReadFromUDPAddrPort(packet []byte) (int, netip.AddrPort, error) {
	for {
		n, from, err := s.PacketConn.ReadFromUDPAddrPort(packet)
		if err != nil {
			return n, from, err
		}
		a, is := openAdvert(packet[:n], s.key)
		if !is {
			return n, from, nil
		}
		select {
		case s.adverts <- a:
		default: // the next one says the same
		}
	}
}

func (s *Socket) send(a advert, to netip.AddrPort) {
	if packet, err := a.seal(s.key); err == nil {
		_ = s.SetWriteDeadline(time.Now().Add(10 * time.Millisecond))
		_, _ = s.WriteToUDPAddrPort(packet, to)
	}
}
