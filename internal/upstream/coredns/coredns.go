// Package coredns runs CoreDNS, with the plugins that rove configures and those that people add.
//
// The loop plugin is left out, since it ends the process.
package coredns

import (
	"fmt"
	"os"
	"sync"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/coremain"
	_ "github.com/coredns/coredns/plugin/acl" // each import registers a plugin
	_ "github.com/coredns/coredns/plugin/any"
	_ "github.com/coredns/coredns/plugin/autopath"
	_ "github.com/coredns/coredns/plugin/bind"
	_ "github.com/coredns/coredns/plugin/bufsize"
	_ "github.com/coredns/coredns/plugin/cache"
	_ "github.com/coredns/coredns/plugin/errors"
	_ "github.com/coredns/coredns/plugin/file"
	_ "github.com/coredns/coredns/plugin/forward"
	_ "github.com/coredns/coredns/plugin/header"
	_ "github.com/coredns/coredns/plugin/health"
	_ "github.com/coredns/coredns/plugin/hosts"
	_ "github.com/coredns/coredns/plugin/kubernetes"
	_ "github.com/coredns/coredns/plugin/loadbalance"
	_ "github.com/coredns/coredns/plugin/log"
	_ "github.com/coredns/coredns/plugin/metrics"
	_ "github.com/coredns/coredns/plugin/minimal"
	_ "github.com/coredns/coredns/plugin/ready"
	_ "github.com/coredns/coredns/plugin/reload"
	_ "github.com/coredns/coredns/plugin/rewrite"
	_ "github.com/coredns/coredns/plugin/template"
	_ "github.com/coredns/coredns/plugin/whoami"

	"rove/internal/mesh/datapath"
)

// Server is coredns, with the rest of the data path beside it.
func Server() int {
	started := make(chan struct{})
	announce := sync.OnceFunc(func() { close(started) })
	caddy.RegisterEventHook("datapath", func(event caddy.EventName, _ any) error {
		if event == caddy.InstanceStartupEvent {
			announce()
		}
		return nil
	})
	go coremain.Run()
	status := datapath.MainBeside(func() { <-started })
	_ = caddy.Stop() // which answers the queries that it has
	return status
}

// Trial starts the Corefile on standard input, and exits. Standard output ends with the reason for a failure.
func Trial() int {
	caddy.Quiet, dnsserver.Quiet = true, true
	corefile, err := caddy.CaddyfileFromPipe(os.Stdin, "dns")
	if err == nil {
		_, err = caddy.Start(corefile)
	}
	if err != nil {
		fmt.Println(err)
		return 1
	}
	return 0
}
