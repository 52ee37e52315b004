package localpath

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/mesh"
	"rove/internal/mesh/link"
	"rove/internal/mesh/wire"
	"rove/internal/store/filetree"
	"rove/internal/store/volumes"
)

const (
	// readMethod is followed by the folder, as a filetree stream.
	readMethod wire.Method[request, wire.None] = "volume-read"
	// lookMethod changes nothing.
	lookMethod wire.Method[request, holding] = "volume-look"
	// receiveMethod takes a filetree stream, stages it, and then says why that failed, or nothing.
	receiveMethod wire.Method[request, wire.None] = "volume-receive"
	// installMethod makes the staged data the volume's, or puts it beside a folder that exists.
	installMethod wire.Method[request, holding] = "volume-install"
)

// holding is what a node has of a volume, and of one restore's data for it.
type holding struct {
	Path    string `json:"path"`
	Present bool   `json:"present"`
	Staged  bool   `json:"staged"`
	// Beside is where the restore's data went, if the volume had its own.
	Beside string `json:"beside"`
	Room   int64  `json:"room"`
}

// Serve lets servers ask for folders.
func (f Folders) Serve(m *mesh.Mesh) {
	serve(f, &m.Calls, func(l *link.Link) bool { return l.Peer.IsServer() })
}

func serve[Caller any](f Folders, mux *wire.Mux[Caller], isServer func(Caller) bool) {
	handle(mux, isServer, folderMethod, plain(f.answer))
	handle(mux, isServer, lookMethod, plain(f.look))
	handle(mux, isServer, installMethod, plain(f.install))
	handle(mux, isServer, readMethod, f.read)
	handle(mux, isServer, receiveMethod, f.receive)
}

// handler answers a request, and may go on to use its connection.
type handler[Response any] func(request) (Response, func(net.Conn), error)

func plain[Response any](answer func(request) (Response, error)) handler[Response] {
	return func(r request) (Response, func(net.Conn), error) {
		response, err := answer(r)
		return response, nil, err
	}
}

func handle[Caller, Response any](mux *wire.Mux[Caller], isServer func(Caller) bool, method wire.Method[request, Response], answer handler[Response]) {
	wire.HandleStream(mux, method, func(_ context.Context, caller Caller, r request) (none Response, _ func(net.Conn), _ error) {
		if !isServer(caller) {
			return none, nil, errors.New("only a server may ask for a volume")
		}
		return answer(r)
	})
}

// local is a server's way to its own folders, which is the same as to any other node's.
type local struct{ mux *wire.Mux[wire.None] }

func (f Folders) local() local {
	l := local{&wire.Mux[wire.None]{}}
	serve(f, l.mux, func(wire.None) bool { return true })
	return l
}

// Open implements wire.Opener.
func (l local) Open(ctx context.Context) (net.Conn, error) {
	near, far, err := socketPair()
	if err != nil {
		return nil, err
	}
	go l.mux.Serve(context.WithoutCancel(ctx), wire.None{}, far)
	return near, nil
}

func (f Folders) read(r request) (wire.None, func(net.Conn), error) {
	path, err := f.locate(r)
	if err != nil {
		return wire.None{}, nil, err
	}
	if _, err := os.Stat(path); err != nil {
		return wire.None{}, nil, fmt.Errorf("its folder cannot be read: %w", err)
	}
	// The stream itself tells of a failure.
	return wire.None{}, func(conn net.Conn) { _ = filetree.Write(wire.Impatient(conn, stall), path) }, nil
}

func besidePath(path string, epoch uint64) string {
	return fmt.Sprintf("%s.from-snapshot-%d", path, epoch)
}

func (f Folders) look(r request) (holding, error) {
	path, err := f.locate(r)
	if err != nil {
		return holding{}, err
	}
	h := holding{Path: path, Present: fsutil.Exists(path), Staged: volumes.StagedAt(path, r.Epoch).Exists()}
	if beside := besidePath(path, r.Epoch); fsutil.Exists(beside) {
		h.Beside = beside
	}
	h.Room, err = volumes.Room(path)
	return h, err
}

func (f Folders) receive(r request) (wire.None, func(net.Conn), error) {
	path, err := f.locate(r)
	if err != nil {
		return wire.None{}, nil, err
	}
	return wire.None{}, func(conn net.Conn) {
		failure := ""
		if err := volumes.StagedAt(path, r.Epoch).Fill(bufio.NewReader(wire.Impatient(conn, stall))); err != nil {
			failure = err.Error()
		}
		_ = wire.Send(wire.Impatient(conn, stall), failure)
	}, nil
}

// install is one rename, so a pod finds either no folder or a whole one. A folder that exists is left alone even if it
// is empty, since a pod may be running on it.
func (f Folders) install(r request) (holding, error) {
	h, err := f.look(r)
	if err != nil || !h.Staged {
		return h, err
	}
	datadir.NoteDisk(h.Path)
	target := h.Path
	if h.Present {
		target = besidePath(h.Path, r.Epoch)
	}
	if err := volumes.StagedAt(h.Path, r.Epoch).MoveTo(target); err != nil {
		return h, err
	}
	return f.look(r)
}

// socketPair returns two ends that, like a link's and unlike net.Pipe's, can both write before either reads.
func socketPair() (near, far net.Conn, err error) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	nearFile, farFile := os.NewFile(uintptr(fds[0]), "near"), os.NewFile(uintptr(fds[1]), "far")
	defer nearFile.Close()
	defer farFile.Close()
	if near, err = net.FileConn(nearFile); err != nil {
		return nil, nil, err
	}
	if far, err = net.FileConn(farFile); err != nil {
		near.Close()
		return nil, nil, err
	}
	return near, far, nil
}
