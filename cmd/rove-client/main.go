// Rove-client is rove for a laptop: only the commands that need no node.
package main

import (
	"os"

	"rove/internal/cli/client"
)

func main() { os.Exit(client.Main()) }
