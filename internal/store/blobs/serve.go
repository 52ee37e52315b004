package blobs

import (
	"context"
	"io"
	"net"
	"time"

	"rove/internal/cluster"
	"rove/internal/mesh/wire"
)

// Request asks for a blob from an offset on.
type Request struct {
	Digest cluster.Digest `json:"digest"`
	Offset int64          `json:"offset"`
}

// Method returns a blob's whole size, and then sends what was asked for on the connection.
type Method = wire.Method[Request, int64]

// stall is how long either end waits for the other.
const stall = time.Minute

// Serve answers a method from the source that each caller may read.
func Serve[Caller any](mux *wire.Mux[Caller], method Method, sourceFor func(Caller) Source) {
	wire.HandleStream(mux, method, func(ctx context.Context, caller Caller, r Request) (int64, func(net.Conn), error) {
		// A call's context ends after a minute, and a blob may take longer.
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		content, err := sourceFor(caller).Open(ctx, r.Digest)
		if err != nil {
			cancel()
			return 0, nil, err
		}
		return content.Size, func(conn net.Conn) {
			defer cancel()
			defer content.Close()
			if _, err := content.Seek(r.Offset, io.SeekStart); err == nil {
				_, _ = io.Copy(wire.Impatient(conn, stall), content)
			}
		}, nil
	})
}
