package movehook

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"rove/internal/base/observe"
	"rove/internal/host/nodeip"
)

func at(address string) nodeip.State {
	return nodeip.State{Choice: nodeip.Choice{Addr: netip.MustParseAddr(address), Interface: "eth0"}}
}

func TestHook(t *testing.T) {
	dir := t.TempDir()
	log, program := filepath.Join(dir, "log"), filepath.Join(dir, "hook")
	const script = `#!/bin/sh
echo "$MOVE_NODE $MOVE_OLD_ADDRESS>$MOVE_NEW_ADDRESS" >>"$LOG"
case $MOVE_NEW_ADDRESS in *.7) exit 7 ;; *.8) sleep 600 ;; esac`
	if err := os.WriteFile(program, []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	var address observe.Value[nodeip.State]
	var reported observe.Value[string]
	start := func(state nodeip.State) (stop func()) {
		address.Set(state)
		ctx, cancel := context.WithCancel(t.Context())
		var wg sync.WaitGroup
		wg.Go(func() {
			Hook{
				Program: program, Env: []string{"LOG=" + log}, Node: "n", Address: &address, Memory: filepath.Join(dir, "memory"),
				Report: func(err error) { reported.Set(fmt.Sprint(err)) },
			}.Run(ctx)
		})
		return func() {
			cancel()
			wg.Wait()
		}
	}
	var want string
	await := func(run, report string) {
		t.Helper()
		want += run
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var got []byte
		if observe.Poll(ctx, func(context.Context) error {
			if got, _ = os.ReadFile(log); string(got) != want || !strings.Contains(reported.Get(), report) {
				return os.ErrNotExist
			}
			return nil
		}) != nil {
			t.Fatalf("the runs are %q, want %q; it reports %q, want %q", got, want, reported.Get(), report)
		}
		reported.Set("")
	}

	stop := start(at("10.0.0.1"))
	await("n >10.0.0.1\n", "nil")
	stop()
	stop = start(at("10.0.0.1"))
	await("", "nil")
	stop()
	defer start(at("10.0.0.2"))() // a move while the machine was off
	await("n 10.0.0.1>10.0.0.2\n", "nil")
	address.Set(at("10.0.0.7"))
	await("n 10.0.0.2>10.0.0.7\n", "exit status 7")
	address.Set(at("10.0.0.8"))
	await("n 10.0.0.2>10.0.0.8\n", "")
	address.Set(at("10.0.0.2")) // the slow one is killed, and may have taken effect
	await("n 10.0.0.2>10.0.0.2\n", "nil")
}
