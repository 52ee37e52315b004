package stage

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"rove/test/lab"
)

// Routed joins the switches "lan" and net2 to net9, which hold 10.1.0.0/24 to 10.9.0.0/24.
func Routed(l *lab.Lab) *lab.Host {
	lans := map[string]string{}
	for i := 1; i <= 9; i++ {
		address := fmt.Sprintf("10.%d.0.1/24", i)
		lans[LANOf(address)] = address
	}
	return l.Router("router", lans)
}

// LANOf returns the switch that an address belongs on.
func LANOf(address string) string {
	if subnet := strings.Split(address, ".")[1]; subnet != "1" {
		return "net" + subnet
	}
	return "lan"
}

// Moves gives nodes new addresses.
type Moves map[*Node]string

// Running moves the nodes at once: all are out of reach before any has its new address.
func (m Moves) Running() {
	for n := range m {
		n.Patch("eth0", "")
	}
	for n, address := range m {
		n.Move(address)
	}
	for n, address := range m {
		n.Patch("eth0", LANOf(address))
	}
}

// SwitchedOff moves the nodes during a power cut.
func (m Moves) SwitchedOff() {
	for n := range m {
		n.Crash()
	}
	for n, address := range m {
		n.PowerOn(LANOf(address), address)
	}
}

// Recovery is how long each thing took to work again.
type Recovery struct{ Writes, Traffic, Everything time.Duration }

// Recover waits until the application works after a move, and each of these servers takes writes.
func (a *App) Recover(servers ...*Node) (r Recovery) {
	a.Admin.Helper()
	began := time.Now()
	var writes []func() error
	for _, s := range servers {
		writes = append(writes, Writes(s.API()))
	}
	var wg sync.WaitGroup
	var failure error
	wg.Go(func() { r.Writes, failure = lab.Await(func() error { return All(writes...) }) })
	r.Traffic = a.Admin.Eventually("pod traffic", a.Traffic)
	wg.Wait()
	a.Admin.Must(failure)
	a.Admin.Eventually("Nodes, DNS, exec and the API", a.Works)
	r.Everything = time.Since(began)
	a.Admin.Eventually("host-network pods", a.Settled)
	return r
}
