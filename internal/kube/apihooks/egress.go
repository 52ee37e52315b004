package apihooks

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"

	"rove/internal/mesh/wire"
)

// EgressFlag names the socket of DialThrough.
const EgressFlag = "rove-egress-socket"

// DialThrough asks rove for a connection to host:port, in a protocol in which the caller speaks first.
func DialThrough(ctx context.Context, egress wire.Socket, target string) (net.Conn, error) {
	conn, err := egress.Open(ctx)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n\r\n", target)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // the body is the connection
	if err == nil && response.StatusCode != http.StatusOK {
		err = errors.New(response.Status)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}
