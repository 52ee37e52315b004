// Package upload carries a file of any length on a call's connection. The receiver can tell its end from a cut.
package upload

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"rove/internal/mesh/wire"
)

const (
	chunk = 256 << 10
	// stall is how long a receiver waits for more. What feeds a pipe may take its time to begin.
	stall = 10 * time.Minute
)

// ErrCut is a file whose sender went away.
var ErrCut = errors.New("the upload was cut short")

type verdict[Result any] struct {
	Error  string `json:"error,omitempty"`
	Result Result `json:"result"`
}

// Send sends a file, closes the connection, and returns what the receiver made of it.
func Send[Result any](conn net.Conn, file io.Reader) (Result, error) {
	defer conn.Close()
	unreadable := make(chan error, 1)
	go func() {
		if err := pour(conn, file); err != nil {
			unreadable <- err
			conn.Close()
		}
	}()
	// The receiver may refuse before it has read all.
	v, err := wire.Receive[verdict[Result]](conn, wire.FromMember)
	select {
	case err := <-unreadable:
		return v.Result, err
	default:
	}
	if err != nil {
		return v.Result, fmt.Errorf("%w: %w", ErrCut, err)
	}
	if v.Error != "" {
		return v.Result, errors.New(v.Error)
	}
	return v.Result, nil
}

// pour returns only the file's errors. The connection's show on its other side.
func pour(conn io.Writer, file io.Reader) error {
	buffer := make([]byte, 4+chunk)
	for {
		n, err := file.Read(buffer[4:])
		if n > 0 && !put(conn, buffer[:4+n]) {
			return nil
		}
		if errors.Is(err, io.EOF) {
			put(conn, buffer[:4])
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func put(conn io.Writer, frame []byte) (sent bool) {
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	_, err := conn.Write(frame)
	return err == nil
}

// Receive gives the file to take, and tells the sender the result. The file ends in io.EOF only if it is whole.
func Receive[Result any](conn net.Conn, take func(file io.Reader) (Result, error)) {
	result, err := take(&reader{from: patient{conn}})
	v := verdict[Result]{Result: result}
	if err != nil {
		v.Error = err.Error()
	}
	_ = conn.SetDeadline(time.Now().Add(wire.LastWords))
	if wire.Send(conn, v) == nil {
		// Closing with data unread would reset the connection, and the verdict with it.
		_, _ = io.Copy(io.Discard, conn)
	}
}

type patient struct{ net.Conn }

func (p patient) Read(into []byte) (int, error) {
	_ = p.SetReadDeadline(time.Now().Add(stall))
	return p.Conn.Read(into)
}

type reader struct {
	from io.Reader
	left uint32
	err  error
}

func (r *reader) Read(into []byte) (int, error) {
	if r.err == nil && r.left == 0 {
		r.err = r.nextChunk()
	}
	if r.err != nil {
		return 0, r.err
	}
	n, err := r.from.Read(into[:min(int64(len(into)), int64(r.left))])
	r.left -= uint32(n)
	if err != nil {
		r.err = ErrCut
	}
	return n, nil
}

func (r *reader) nextChunk() error {
	if binary.Read(r.from, binary.BigEndian, &r.left) != nil {
		return ErrCut
	}
	if r.left == 0 {
		return io.EOF
	}
	return nil
}
