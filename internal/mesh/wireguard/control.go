package wireguard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"rove/internal/base/wellknown"

	"rove/internal/mesh/portmux"
	"rove/internal/mesh/wire"
	"rove/internal/mesh/wireguard/frame"
	"rove/internal/mesh/wireguard/plan"
)

// patience is how long the process may take over anything.
const patience = 10 * time.Second

// errAbsent means that no process runs.
var errAbsent = errors.New("the WireGuard process does not run")

// call is a connection to the process.
type call struct {
	*net.UnixConn
	report plan.Report
}

func dial(ctx context.Context, dir plan.Dir) (*call, error) {
	conn, err := wire.Socket(dir.Control()).Open(ctx)
	if err != nil {
		return nil, errAbsent
	}
	return &call{UnixConn: conn.(*net.UnixConn)}, nil
}

func (c *call) readReport(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { c.Close() })()
	_ = c.SetReadDeadline(time.Now().Add(patience))
	if err := json.NewDecoder(c).Decode(&c.report); err != nil {
		return fmt.Errorf("the WireGuard process does not answer: %w", err)
	}
	return c.SetReadDeadline(time.Time{})
}

func (c *call) send(p plan.Plan) error {
	_ = c.SetWriteDeadline(time.Now().Add(patience))
	return json.NewEncoder(c).Encode(p)
}

// awaitEnd returns nil once the process has exited.
func (c *call) awaitEnd() error {
	if _, err := io.Copy(io.Discard, c); err != nil && !errors.Is(err, unix.ECONNRESET) {
		return err
	}
	return nil
}

// kill ends the process, and waits until it has gone. It has nothing to save.
func (c *call) kill() error {
	raw, err := c.SyscallConn()
	if err != nil {
		return err
	}
	var peer *unix.Ucred
	controlErr := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err := errors.Join(controlErr, err); err != nil {
		return err
	}
	if peer.Pid <= 0 {
		return errors.New("the WireGuard process is in another PID namespace, so it cannot be ended from here")
	}
	if err := unix.Kill(int(peer.Pid), unix.SIGKILL); err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("end the WireGuard process: %w", err)
	}
	_ = c.SetReadDeadline(time.Now().Add(patience))
	return c.awaitEnd()
}

// Report asks the process how it is. With no answer, the report is empty.
func Report(ctx context.Context, dir plan.Dir) plan.Report {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	c, err := dial(ctx, dir)
	if err != nil {
		return plan.Report{}
	}
	defer c.Close()
	if c.readReport(ctx) != nil {
		return plan.Report{}
	}
	return c.report
}

// engineSocket is where wireguard-go takes commands.
const engineSocket = "/var/run/wireguard/" + wellknown.WireGuard + ".sock"

// End ends the process, if one runs, and deletes the key.
func End(ctx context.Context, dir plan.Dir) error {
	if c, absent := dial(ctx, dir); absent == nil {
		defer c.Close()
		if err := c.kill(); err != nil {
			return err
		}
	}
	return errors.Join(os.RemoveAll(engineSocket), os.RemoveAll(string(dir)))
}

// Pass gives the process a TCP connection that has begun like a frame. Until that is whole, the connection still
// counts against the port's limits.
func Pass(dir plan.Dir, conn *net.TCPConn, consumed []byte) {
	_ = conn.SetReadDeadline(time.Now().Add(portmux.HelloTimeout))
	rest := &wire.Replayed{Conn: conn, Consumed: consumed}
	var buffer [frame.MaxSize]byte
	if first, err := frame.Read(rest, &buffer); err == nil && first.Has(frame.HoldsProbe) {
		// If no process runs, the caller tries again.
		_ = portmux.Give(dir.Handoff(), conn, append(first.Append(nil), rest.Consumed...))
	}
}
