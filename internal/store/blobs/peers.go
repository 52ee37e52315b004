package blobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"time"

	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/mesh/wire"
)

// Peers is a Source of other nodes. A blob is read from the first that says it has it, and goes on from any other if
// that one goes away.
type Peers struct {
	Method Method
	// Candidates returns those that can be asked now.
	Candidates func() []wire.Opener
	// Search is how long they have to answer, and Patience how long a blob that has begun waits for one to have it again.
	Search, Patience time.Duration
}

// ErrNoPeer is a blob that no peer has.
var ErrNoPeer = errors.New("no node in reach has it")

// Open implements Source.
func (p Peers) Open(ctx context.Context, d cluster.Digest) (Content, error) {
	holder, size, err := p.find(ctx, d)
	if err != nil {
		return Content{}, err
	}
	return Content{&remote{ctx: ctx, peers: p, digest: d, size: size, holder: holder}, size}, nil
}

// find asks all at once, for nothing but the size.
func (p Peers) find(ctx context.Context, d cluster.Digest) (wire.Opener, int64, error) {
	ctx, cancel := context.WithTimeout(ctx, p.Search)
	defer cancel()
	type answer struct {
		from wire.Opener
		size int64
		err  error
	}
	candidates := p.Candidates()
	answers := make(chan answer, len(candidates))
	for _, peer := range candidates {
		go func() {
			size, err := p.Method.Call(ctx, peer, Request{d, math.MaxInt64})
			answers <- answer{peer, size, err}
		}()
	}
	for range candidates {
		if a := <-answers; a.err == nil && a.size >= 0 {
			return a.from, a.size, nil
		}
	}
	return nil, 0, ErrNoPeer
}

// remote is a blob on other nodes.
type remote struct {
	ctx          context.Context
	peers        Peers
	digest       cluster.Digest
	size, offset int64
	// holder is nil once it has failed.
	holder wire.Opener
	// conn is nil until the first read at an offset, and release unties it from ctx.
	conn    net.Conn
	release func() bool
}

func (r *remote) Read(p []byte) (int, error) {
	if r.offset >= r.size {
		return 0, io.EOF
	}
	p = p[:min(int64(len(p)), r.size-r.offset)]
	for began := time.Now(); ; {
		n, err := r.readOnce(p)
		r.offset += int64(n)
		if n > 0 || err == nil {
			return n, nil
		}
		r.Close()
		r.holder = nil
		if time.Since(began) >= r.peers.Patience || !observe.Sleep(r.ctx, 500*time.Millisecond) {
			// The cause is not wrapped, since an io.EOF would pass for the blob's end.
			return 0, fmt.Errorf("the transfer of %s broke off: %s", r.digest.Short(), cmp.Or(r.ctx.Err(), err).Error())
		}
	}
}

func (r *remote) readOnce(p []byte) (int, error) {
	if r.conn == nil {
		if err := r.connect(); err != nil {
			return 0, err
		}
	}
	return wire.Impatient(r.conn, stall).Read(p)
}

func (r *remote) connect() (err error) {
	if r.holder == nil {
		if r.holder, _, err = r.peers.find(r.ctx, r.digest); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(r.ctx, stall)
	defer cancel()
	_, conn, err := r.peers.Method.Stream(ctx, r.holder, Request{r.digest, r.offset})
	if err != nil {
		return err
	}
	r.conn = conn
	r.release = context.AfterFunc(r.ctx, func() { conn.Close() })
	return nil
}

func (r *remote) Seek(offset int64, whence int) (int64, error) {
	switch whence {
	case io.SeekCurrent:
		offset += r.offset
	case io.SeekEnd:
		offset += r.size
	}
	if offset < 0 {
		return r.offset, errors.New("that is before the blob's start")
	}
	if offset != r.offset {
		r.Close()
		r.offset = offset
	}
	return offset, nil
}

func (r *remote) Close() error {
	if r.conn != nil {
		r.release()
		r.conn.Close()
		r.conn = nil
	}
	return nil
}
