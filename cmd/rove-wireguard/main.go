// Command rove-wireguard keeps a node's WireGuard paths. It is packed in rove, and is a program of its own so that it stays small.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"rove/internal/mesh/wireguard/plan"
	"rove/internal/mesh/wireguard/router"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "rove starts this program when it needs it")
		os.Exit(2)
	}
	signal.Ignore(syscall.SIGPIPE) // its output goes to a rove that may be gone
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	err := router.Serve(ctx, plan.Host, os.Args[1])
	if err != nil && ctx.Err() == nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	stop()
}
