// Coredns is upstream's program with the plugins that rove has. The lab has no registry, and makes CoreDNS's image from it.
package main

import (
	"github.com/coredns/coredns/coremain"

	_ "rove/internal/upstream/coredns" // which registers the plugins
)

func main() { coremain.Run() }
