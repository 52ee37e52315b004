package nft

import (
	"context"
	"slices"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"rove/internal/base/observe"
)

// Changes notifies when a table, a chain or a rule is added, changed or deleted, but for those in the tables whose
// names are ignored. It follows the kernel's events from now until ctx ends.
func Changes(ctx context.Context, ignored func(table string) bool) observe.Source {
	changed := &observe.Signal{}
	subscribe := func() (*netlink.Conn, error) {
		return netlink.Dial(unix.NETLINK_NETFILTER, &netlink.Config{Groups: 1 << (unix.NFNLGRP_NFTABLES - 1)})
	}
	events, err := subscribe()
	go func() {
		retry := observe.Backoff{Min: 50 * time.Millisecond, Max: time.Minute}
		for {
			if err == nil {
				followChanges(ctx, events, ignored, changed)
				retry.Reset()
			}
			if !observe.Sleep(ctx, retry.Next()) {
				return
			}
			events, err = subscribe()
			changed.Notify() // events were lost
		}
	}()
	return changed
}

// ruleEvents all name their table in the same attribute.
var ruleEvents = []netlink.HeaderType{
	messageType(unix.NFT_MSG_NEWTABLE), messageType(unix.NFT_MSG_DELTABLE),
	messageType(unix.NFT_MSG_NEWCHAIN), messageType(unix.NFT_MSG_DELCHAIN),
	messageType(unix.NFT_MSG_NEWRULE), messageType(unix.NFT_MSG_DELRULE),
}

func followChanges(ctx context.Context, events *netlink.Conn, ignored func(string) bool, changed *observe.Signal) {
	defer events.Close()
	defer context.AfterFunc(ctx, func() { events.Close() })()
	for {
		messages, err := events.Receive()
		if err != nil {
			return
		}
		for _, m := range messages {
			if slices.Contains(ruleEvents, m.Header.Type) && !ignored(tableOf(m).name) {
				changed.Notify()
			}
		}
	}
}
