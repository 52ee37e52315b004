package nft

import (
	"context"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"rove/internal/base/observe"
)

// dialEvents returns a socket with the kernel's events from now on.
func dialEvents() (*netlink.Conn, error) {
	return netlink.Dial(unix.NETLINK_NETFILTER, &netlink.Config{Groups: 1 << (unix.NFNLGRP_NFTABLES - 1)})
}

// listen subscribes before it returns, and gives hear each event until ctx ends. It subscribes again when events are lost.
func listen(ctx context.Context, subscribe func() (*netlink.Conn, error), hear func(netlink.Message)) {
	events, err := subscribe()
	go func() {
		retry := observe.Backoff{Min: 50 * time.Millisecond, Max: time.Minute}
		for {
			if err == nil {
				follow(ctx, events, hear)
				retry.Reset()
			}
			if !observe.Sleep(ctx, retry.Next()) {
				return
			}
			events, err = subscribe()
		}
	}()
}

// follow returns when ctx ends or events are lost, as when a large transaction overflows the socket.
func follow(ctx context.Context, events *netlink.Conn, hear func(netlink.Message)) {
	defer events.Close()
	defer context.AfterFunc(ctx, func() { events.Close() })()
	for {
		messages, err := events.Receive()
		if err != nil {
			return
		}
		for _, m := range messages {
			hear(m)
		}
	}
}
