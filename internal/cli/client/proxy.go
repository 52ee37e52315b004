package client

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"rove/internal/base/fault"
	"rove/internal/base/observe"
	"rove/internal/mesh/follow"
	"rove/internal/mesh/wire"
)

const (
	// caVariable gives a proxy its cluster.
	caVariable = "ROVE_CONNECT_CA"
	proxyIdle  = 15 * time.Minute
	// searchFor is how long a command waits for a server. The proxy goes on looking.
	searchFor = 6 * time.Second
)

// Open implements wire.Opener, for calls to the proxy.
func (f following) Open(ctx context.Context) (net.Conn, error) { return wire.Connect(ctx, f.listen) }

// connect starts the proxy unless it runs, and waits until it has a server.
func (f following) connect(ctx context.Context) (follow.Route, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*searchFor)
	defer cancel()
	listens := func(ctx context.Context) error { return wire.Listens(ctx, f.listen) }
	if listens(ctx) != nil {
		if err := f.startProxy(); err != nil {
			return follow.Route{}, fmt.Errorf("start the proxy: %w", err)
		}
		_ = observe.Poll(ctx, listens) // the call then says what is wrong
	}
	route, err := follow.Await.Call(ctx, f, follow.Request{CA: f.ca, Targets: f.targets, Within: searchFor})
	if _, answered := errors.AsType[wire.Refusal](err); err != nil && !answered {
		return route, fault.Errorf("rove's proxy does not answer at %s: %w", f.listen, err).Remedy("if another program has that port, change the port of server: in the kubeconfig")
	}
	return route, err
}

// startProxy leaves it running, with no credential. Of two that start at once, one fails to listen.
func (f following) startProxy() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self, "connect", "--serve", f.listen.String())
	cmd.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "ROVE_CONNECT_") })
	cmd.Env = append(cmd.Env, caVariable+"="+string(f.ca))
	cmd.Dir = filepath.Dir(self) // so that it keeps no folder of the caller's busy
	cmd.SysProcAttr = detached()
	if err := cmd.Start(); err != nil {
		return err
	}
	return cmd.Process.Release()
}

func serveProxy(ctx context.Context, address string) error {
	if at, err := netip.ParseAddrPort(address); err != nil || !at.Addr().IsLoopback() {
		return fault.Usagef("the proxy listens only on loopback")
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	defer listener.Close()
	proxy := follow.Proxy{CA: []byte(os.Getenv(caVariable)), Nearby: follow.Nearby, Idle: proxyIdle}
	if cache, err := os.UserCacheDir(); err == nil {
		proxy.Memory = filepath.Join(cache, "rove", fmt.Sprintf("servers-%.6x.json", sha256.Sum256(proxy.CA)))
	}
	return proxy.Serve(ctx, listener)
}
