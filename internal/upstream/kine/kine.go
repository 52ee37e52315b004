// Package kine serves etcd's protocol from an SQL database, with the drivers that rove offers.
package kine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/k3s-io/kine/pkg/drivers"
	"github.com/k3s-io/kine/pkg/drivers/generic"
	_ "github.com/k3s-io/kine/pkg/drivers/mysql" // each import registers a driver
	_ "github.com/k3s-io/kine/pkg/drivers/pgsql"
	_ "github.com/k3s-io/kine/pkg/drivers/sqlite"
	"github.com/k3s-io/kine/pkg/server"
	"github.com/k3s-io/kine/pkg/tls"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"rove/internal/config/dsn"
	"rove/internal/mesh/wire"
	"rove/internal/store/sqlstore"
)

// Server is kine. Its argument is the path of its socket, and its endpoint, which holds a password, is in
// the environment.
func Server() int {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	var e dsn.Endpoint
	err := json.Unmarshal([]byte(os.Getenv(dsn.Variable)), &e)
	if err == nil {
		err = Serve(ctx, e, os.Args[len(os.Args)-1])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// Serve sets the database up, and serves it at a socket until ctx ends, or it has to start afresh.
func Serve(ctx context.Context, e dsn.Endpoint, socket string) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	db, err := sqlstore.Open(ctx, e)
	if err != nil {
		return err
	}
	defer db.Close()
	var backend server.Backend
	err = db.SetUp(ctx,
		func() (err error) {
			_, backend, err = drivers.New(ctx, &sync.WaitGroup{}, configFor(e, db.DSN()))
			return err
		},
		func() error { return backend.Start(ctx) })
	if err != nil {
		return err
	}
	listener, err := wire.ListenUnix("unix", socket)
	if err != nil {
		return err
	}
	service := grpc.NewServer(
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second}),
		grpc.MaxRecvMsgSize(2<<20), grpc.MaxSendMsgSize(math.MaxInt32))
	followed := follow(ctx, backend, stop)
	backend = followed
	if e.Kind != dsn.SQLite { // which commits one write at a time
		backend = settled{followed}
	}
	server.New(backend, "unix", 5*time.Second, "3.6.11").Register(service)
	defer context.AfterFunc(ctx, service.Stop)()
	err = service.Serve(listener)
	if errors.Is(context.Cause(ctx), errLeftBehind) {
		return errLeftBehind
	}
	return err
}

// configFor has kine's own defaults, but for the pool: nine servers fit in PostgreSQL's 100 connections.
func configFor(e dsn.Endpoint, source string) *drivers.Config {
	return &drivers.Config{
		Endpoint:             string(e.Kind) + "://" + source,
		BackendTLSConfig:     tls.Config{CAFile: e.TLS.CA, CertFile: e.TLS.Cert, KeyFile: e.TLS.Key},
		ConnectionPoolConfig: generic.ConnectionPoolConfig{MaxOpen: 10, MaxIdle: 10, MaxIdleTime: sqlstore.MaxIdle},
		PollInterval:         time.Second,
		PollBatchSize:        500,
		CompactTimeout:       5 * time.Second,
		CompactMinRetain:     1000,
		CompactBatchSize:     1000,
	}
}
