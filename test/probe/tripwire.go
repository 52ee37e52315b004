package main

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"sync"
	"time"
)

// tripwire relays connections until a caller has sent the text. From then on it passes nothing and closes
// nothing, which is how a caller that has lost power looks to its server.
func tripwire(listen, target, text string) error {
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return err
	}
	tripped := make(chan struct{})
	trip := sync.OnceFunc(func() { close(tripped); fmt.Println("tripped") })
	for {
		caller, err := listener.Accept()
		if err != nil {
			return err
		}
		server, err := net.Dial("tcp", target)
		if err != nil {
			caller.Close()
			continue
		}
		go func() { _, _ = io.Copy(caller, server) }()
		go func() {
			defer server.Close()
			for buffer := make([]byte, 1<<20); ; {
				n, err := caller.Read(buffer)
				select {
				case <-tripped:
					time.Sleep(time.Hour)
				default:
				}
				if _, writeErr := server.Write(buffer[:n]); err != nil || writeErr != nil {
					return
				}
				if bytes.Contains(buffer[:n], []byte(text)) {
					trip()
				}
			}
		}()
	}
}
