package datapath

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"rove/internal/mesh/portmux"
)

// send gives a call to the process at the other end. The caller still closes its own copy.
func send(heir *net.UnixConn, c call) error {
	state, err := json.Marshal(c)
	if err != nil {
		return err
	}
	var fds []int
	for _, conn := range []*net.TCPConn{c.client, c.server} {
		if conn == nil {
			continue
		}
		raw, err := conn.SyscallConn()
		if err != nil {
			return err
		}
		if err := raw.Control(func(fd uintptr) { fds = append(fds, int(fd)) }); err != nil {
			return err
		}
	}
	_, _, err = heir.WriteMsgUnix(state, unix.UnixRights(fds...), nil)
	return err
}

// receive returns the next call that was sent.
func receive(from *net.UnixConn) (c call, err error) {
	state, control := make([]byte, 2*portmux.MaxConsumed), make([]byte, unix.CmsgSpace(2*4))
	stateSize, controlSize, _, _, err := from.ReadMsgUnix(state, control)
	if err != nil {
		return c, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:controlSize])
	if err != nil || len(messages) == 0 {
		return c, errors.Join(err, io.EOF)
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return c, err
	}
	c.client, err = connOf(fds[0])
	if len(fds) > 1 && err == nil {
		c.server, err = connOf(fds[1])
	}
	return c, errors.Join(err, json.Unmarshal(state[:stateSize], &c))
}

func connOf(fd int) (*net.TCPConn, error) {
	file := os.NewFile(uintptr(fd), "handed over")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return conn.(*net.TCPConn), nil
}

// takeNewTraffic has the kernel give this process all that arrives on the ports which it shares with the last one, so
// that can answer what it has and then close them. CoreDNS does not give out its sockets, hence the search.
func takeNewTraffic() error {
	// Sockets that share a port are numbered by their age. Once there is no second, the kernel takes the one that is left.
	second := &unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: 1}}
	open, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return fmt.Errorf("find this process's sockets: %w", err)
	}
	for _, entry := range open {
		fd, _ := strconv.Atoi(entry.Name())
		if shares, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT); shares != 0 {
			_ = unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_REUSEPORT_CBPF, second) // an accepted one refuses
		}
	}
	return nil
}
