// Rove is a Kubernetes distribution that keeps working when the network does not stay put.
package main

import (
	"embed"
	"os"
	_ "time/tzdata" // a snapshot schedule may name a zone that the host lacks

	"rove/internal/cli"
	"rove/internal/host/payload"
)

//go:embed packed
var packed embed.FS

func main() {
	payload.Register(packed)
	os.Exit(cli.Main())
}
