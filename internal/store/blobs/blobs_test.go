package blobs

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"rove/internal/cluster"
	"rove/internal/mesh/wire"
)

const method Method = "blob"

// peer serves a folder, and cuts each connection after so many bytes.
type peer struct {
	mux wire.Mux[wire.None]
	// cutAfter is zero for none.
	cutAfter int64
	sent     atomic.Int64
}

func newPeer(source Source, cutAfter int64) *peer {
	p := &peer{cutAfter: cutAfter}
	Serve(&p.mux, method, func(wire.None) Source { return source })
	return p
}

func (p *peer) Open(ctx context.Context) (net.Conn, error) {
	near, far := net.Pipe()
	go p.mux.Serve(ctx, wire.None{}, &cut{Conn: far, peer: p})
	return near, nil
}

type cut struct {
	net.Conn
	peer *peer
	sent int64
}

func (c *cut) Write(p []byte) (int, error) {
	if c.peer.cutAfter > 0 && c.sent > c.peer.cutAfter {
		return 0, io.ErrClosedPipe
	}
	n, err := c.Conn.Write(p)
	c.sent += int64(n)
	c.peer.sent.Add(int64(n))
	return n, err
}

func among(patience time.Duration, peers ...wire.Opener) Peers {
	return Peers{Method: method, Search: time.Minute, Patience: patience, Candidates: func() []wire.Opener { return peers }}
}

func stocked(t *testing.T) (Folder, cluster.Blob, []byte) {
	t.Helper()
	content := make([]byte, 1<<20)
	rand.Read(content)
	digester := cluster.NewDigester()
	_, _ = digester.Write(content)
	folder := Folder(t.TempDir())
	if err := folder.Put(digester.Blob(), bytes.NewReader(content)); err != nil {
		t.Fatal(err)
	}
	return folder, digester.Blob(), content
}

func TestATransferGoesOnAfterACut(t *testing.T) {
	from, blob, content := stocked(t)
	// With patience the same read goes on, and without it the next fetch does.
	for patience, wantTries := range map[time.Duration]int{time.Minute: 1, 0: 3} {
		flaky, to := newPeer(from, 400<<10), Folder(t.TempDir())
		tries := 1
		for ; to.Fetch(t.Context(), blob, among(patience, newPeer(Sources{}, 0), flaky)) != nil && tries < 10; tries++ {
			if to.Has(blob) || to.Held(blob) == 0 {
				t.Fatalf("after a cut, it holds %d bytes", to.Held(blob))
			}
		}
		if got, _ := os.ReadFile(to.Path(blob.Digest)); !bytes.Equal(got, content) || tries != wantTries || flaky.sent.Load() > blob.Size+4096 {
			t.Errorf("with patience %s: %d bytes after %d tries, and %d were sent", patience, len(got), tries, flaky.sent.Load())
		}
	}
}

func TestWrongContentIsNeverKept(t *testing.T) {
	from, blob, content := stocked(t)
	for name, wrong := range map[string][]byte{"other": bytes.ToUpper(content), "shorter": content[1:], "longer": append(bytes.Clone(content), 0)} {
		to := Folder(t.TempDir())
		writeErr := os.WriteFile(from.Path(blob.Digest), wrong, 0o600)
		fetchErr, putErr := to.Fetch(t.Context(), blob, among(0, newPeer(from, 0))), to.Put(blob, bytes.NewReader(wrong))
		if left, _ := os.ReadDir(string(to)); writeErr != nil || fetchErr == nil || putErr == nil || len(left) > 0 {
			t.Errorf("%s: %v, %v, %v, and %v is left", name, writeErr, fetchErr, putErr, left)
		}
	}
}

func TestOnlyDigestsNameFiles(t *testing.T) {
	folder, blob, _ := stocked(t)
	inner := Folder(string(folder) + "/inner")
	outside := cluster.Blob{Digest: cluster.DigestFromHex("../" + blob.Digest.Hex()), Size: blob.Size}
	_, openErr := among(0, newPeer(inner, 0)).Open(t.Context(), outside.Digest)
	if !errors.Is(openErr, ErrNoPeer) || inner.Has(outside) || inner.Put(outside, nil) == nil || inner.Remove(outside.Digest) != nil || !folder.Has(blob) {
		t.Errorf("a path passes for a digest: %v", openErr)
	}
}

func TestSweep(t *testing.T) {
	folder, blob, _ := stocked(t)
	sweep := func(wanted bool) bool {
		if err := folder.Sweep(time.Hour, func(cluster.Digest) bool { return wanted }); err != nil {
			t.Fatal(err)
		}
		return folder.Has(blob)
	}
	age := func() { _ = os.Chtimes(folder.Path(blob.Digest), time.Time{}, time.Now().Add(-2*time.Hour)) }
	age()
	keptIfWanted := sweep(true)
	folder.Touch(blob.Digest)
	keptIfTouched := sweep(false)
	age()
	if keptOtherwise := sweep(false); !keptIfWanted || !keptIfTouched || keptOtherwise {
		t.Errorf("kept if wanted: %v, if touched: %v, otherwise: %v", keptIfWanted, keptIfTouched, keptOtherwise)
	}
}
