// Tailnet is the lab's stand-in for Tailscale's service: their own test control server, with a relay and STUN.
// It is a module of its own, so that rove does not depend on Tailscale's code.
package main

import (
	"context"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"

	"tailscale.com/derp/derpserver"
	"tailscale.com/net/stunserver"
	"tailscale.com/tailcfg"
	"tailscale.com/tstest/integration/testcontrol"
	"tailscale.com/types/key"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: tailnet ADDRESS KEY")
	}
	address, joinKey := os.Args[1], os.Args[2]

	listener, err := net.Listen("tcp", address+":443")
	if err != nil {
		log.Fatal(err)
	}
	relay := httptest.Server{Listener: listener, Config: &http.Server{Handler: derpserver.Handler(derpserver.New(key.NewNode(), log.Printf))}}
	relay.StartTLS()
	go func() { log.Fatal(stunserver.New(context.Background()).ListenAndServe(address + ":3478")) }()

	control := &testcontrol.Server{
		ExplicitBaseURL: "http://" + address, RequireAuthKey: joinKey, AllOnline: true,
		DERPMap: &tailcfg.DERPMap{Regions: map[int]*tailcfg.DERPRegion{1: {
			RegionID: 1, RegionCode: "lab",
			Nodes: []*tailcfg.DERPNode{{Name: "lab", RegionID: 1, HostName: address, IPv4: address, IPv6: "none", InsecureForTests: true}},
		}}},
	}
	http.Handle("/", control)
	// Unlike the real one, this server wants the key again from a machine that has logged in before.
	http.HandleFunc("/lab/forget-key", func(http.ResponseWriter, *http.Request) { control.RequireAuthKey = "" })
	// Machines' keys stay expired until one of them starts to log in again, which it does by asking for the server's.
	http.HandleFunc("/lab/expire", func(http.ResponseWriter, *http.Request) { control.SetExpireAllNodes(true) })
	http.HandleFunc("/key", func(w http.ResponseWriter, r *http.Request) {
		control.SetExpireAllNodes(false)
		control.ServeHTTP(w, r)
	})
	log.Fatal(http.ListenAndServe(address+":80", nil))
}
