package datapath

import (
	"context"
	"errors"
	"io/fs"
	"log"
	"net"
	"os/signal"
	"syscall"
	"time"

	"github.com/fsnotify/fsnotify"
	"golang.org/x/sys/unix"

	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
	"rove/internal/mesh/wire"
)

const (
	// settle lets the handshakes finish that the kernel had begun for this process, before it closes its port.
	settle = 300 * time.Millisecond
	// yieldLimit is how long a call may take to reach a state in which it can be handed over.
	yieldLimit = 5 * time.Second
	// endLimit is above what CoreDNS takes to stop.
	endLimit = 30 * time.Second
)

// Main is the program of a data path that has no DNS.
func Main() int { return MainBeside(func() {}) }

// MainBeside is Main in a process that has other ports to take over, which it holds once await returns.
func MainBeside(await func()) int {
	signal.Ignore(syscall.SIGPIPE) // its output goes to a rove that may be gone
	// The lock is never released, since End waits for the whole process.
	_, err := Host.takeLock(unix.LOCK_SH)
	if err == nil {
		err = Host.serve(await)
	}
	if err != nil {
		log.Print(err)
		return 1
	}
	return 0
}

// End ends the data path, and waits until it has gone.
func (d Dir) End(ctx context.Context) error {
	if !fsutil.Exists(string(d)) {
		return nil
	}
	if err := fsutil.Remove(d.plan()); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, endLimit)
	defer cancel()
	if observe.Poll(ctx, func(context.Context) error {
		lock, err := d.takeLock(unix.LOCK_EX | unix.LOCK_NB)
		if err != nil {
			return err
		}
		return unix.Close(lock)
	}) != nil {
		return fault.Errorf("the process that serves DNS and the API to pods has not stopped").Remedy("kill it; fuser %s names it", d.lock())
	}
	return nil
}

func (d Dir) takeLock(how int) (fd int, err error) {
	fd, err = unix.Open(d.lock(), unix.O_CREAT|unix.O_RDWR|unix.O_CLOEXEC, uint32(fsutil.Private))
	if err != nil {
		return 0, &fs.PathError{Op: "open", Path: d.lock(), Err: err}
	}
	if err := unix.Flock(fd, how); err != nil {
		return 0, errors.Join(err, unix.Close(fd))
	}
	return fd, nil
}

// serve carries calls by the plan, until another process has taken them over or the plan is deleted.
func (d Dir) serve(await func()) error {
	wanted, dismiss := context.WithCancel(context.Background())
	defer dismiss()
	var paths paths
	plan, err := d.followPlan(wanted, &paths, dismiss)
	if err != nil {
		return err
	}
	config := net.ListenConfig{Control: wire.SetOption(unix.SOL_SOCKET, unix.SO_REUSEPORT, 1)}
	config.SetMultipathTCP(false) // or the socket would take no filter
	listener, err := config.Listen(wanted, "tcp", plan.Listen.String())
	if err != nil {
		return err
	}
	defer listener.Close()
	r := newRelay(&paths)
	r.calls.Go(func() { r.accept(listener.(*net.TCPListener)) })

	await()
	if err := d.inherit(r); err != nil {
		return err
	}
	heir, err := d.awaitHeir(wanted)
	if heir == nil {
		return err
	}
	defer heir.Close()
	time.Sleep(settle)
	listener.Close()
	r.yield(func(c call) { _ = send(heir, c) }) // a call that cannot be sent is cut
	return nil
}

// followPlan returns the plan of now, and gives that and each later one to paths. It calls dismiss when there is none.
func (d Dir) followPlan(ctx context.Context, paths *paths, dismiss func()) (Plan, error) {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return Plan{}, err
	}
	context.AfterFunc(ctx, func() { watcher.Close() })
	if err := watcher.Add(string(d)); err != nil {
		return Plan{}, err
	}
	first, err := fsutil.Load[Plan](d.plan())
	paths.follow(first)
	go func() {
		for ctx.Err() == nil {
			select {
			case <-watcher.Events:
			case lost := <-watcher.Errors:
				if lost != nil {
					log.Print(lost) // the plan is read all the same
				}
			}
			if plan, err := fsutil.Load[Plan](d.plan()); err == nil {
				paths.follow(plan)
			} else if errors.Is(err, fs.ErrNotExist) {
				dismiss()
			}
		}
	}()
	return first, err
}

// inherit takes over from the last process, if that still runs.
func (d Dir) inherit(r *relay) error {
	if err := takeNewTraffic(); err != nil {
		return err
	}
	if last, absent := net.DialUnix("unixpacket", nil, &net.UnixAddr{Name: d.socket()}); absent == nil {
		r.calls.Go(func() {
			defer last.Close()
			for c, err := receive(last); err == nil; c, err = receive(last) {
				r.take(c)
			}
		})
	}
	return nil
}

// awaitHeir returns the next process, or nil once ctx has ended.
func (d Dir) awaitHeir(ctx context.Context) (*net.UnixConn, error) {
	socket, err := wire.ListenUnix("unixpacket", d.socket())
	if err != nil {
		return nil, err
	}
	listener := socket.(*net.UnixListener)
	listener.SetUnlinkOnClose(false) // by then it is the heir's
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	var heir *net.UnixConn
	// Being out of descriptors is no reason to stop serving.
	_ = observe.Poll(ctx, func(context.Context) (err error) {
		heir, err = listener.AcceptUnix()
		return err
	})
	return heir, nil
}
