package podnet

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/mdlayher/socket"
	"golang.org/x/sys/unix"

	"rove/internal/base/wellknown"
)

// A try is an Ethernet frame, which goes by VXLAN wherever the routes lead. It holds one of these bytes, and then the
// time at which the question was sent.
const (
	question, answer = '?', '!'
	trySize          = 9
)

// tryProtocol is the EtherType for local experiments, in the byte order that the kernel takes it in.
var tryProtocol = binary.NativeEndian.Uint16([]byte{0x88, 0xb5})

// tries is a socket for them.
type tries struct{ conn *socket.Conn }

func openTries() (tries, error) {
	conn, err := socket.Socket(unix.AF_PACKET, unix.SOCK_DGRAM, int(tryProtocol), "tries", nil)
	if err != nil {
		return tries{}, fmt.Errorf("open a packet socket: %w", err)
	}
	return tries{conn}, nil
}

func (t tries) close() { t.conn.Close() }

func (t tries) ask(ctx context.Context, peers []subject, sent time.Duration) error {
	if len(peers) == 0 {
		return nil
	}
	index, err := indexOf(wellknown.VXLAN)
	for _, peer := range peers {
		to := &unix.SockaddrLinklayer{Ifindex: index, Protocol: tryProtocol}
		to.Halen = uint8(copy(to.Addr[:], peer.MAC(wellknown.VXLAN)))
		t.send(ctx, binary.BigEndian.AppendUint64([]byte{question}, uint64(sent)), to)
	}
	return err
}

// send may lose a try, which then goes unanswered.
func (t tries) send(ctx context.Context, try []byte, to unix.Sockaddr) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
	defer cancel()
	_ = t.conn.Sendto(ctx, try, 0, to)
}

// serve answers questions, and gives answered the sender's hardware address of each answer.
func (t tries) serve(ctx context.Context, answered func(mac string, sent time.Duration)) {
	try := make([]byte, trySize)
	for ctx.Err() == nil {
		n, sender, err := t.conn.Recvfrom(ctx, try, 0)
		if errors.Is(err, os.ErrClosed) {
			return
		}
		from, _ := sender.(*unix.SockaddrLinklayer)
		if err != nil || n < trySize || from == nil || from.Pkttype != unix.PACKET_HOST {
			continue
		}
		// Pods and the LAN can send such frames too.
		if index, _ := indexOf(wellknown.VXLAN); index != from.Ifindex {
			continue
		}
		switch try[0] {
		case question:
			try[0] = answer
			t.send(ctx, try, from)
		case answer:
			answered(string(from.Addr[:min(int(from.Halen), len(from.Addr))]), time.Duration(binary.BigEndian.Uint64(try[1:])))
		}
	}
}
