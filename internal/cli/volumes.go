package cli

import (
	"fmt"
	"io"

	"rove/internal/store/volumes"
)

// printVolumes says what a snapshot has of each volume.
func printVolumes(out io.Writer, inventory volumes.Inventory) {
	for _, item := range inventory {
		if !item.Held() {
			fmt.Fprintf(out, "  volume %s on %s: NO DATA\n", item.Volume, item.Node)
			continue
		}
		fmt.Fprintf(out, "  volume %s on %s: %s\n", item.Volume, item.Node, volumes.Bytes(item.Size))
		for _, remark := range volumes.Remarks(item.Summary) {
			fmt.Fprintln(out, "    "+remark)
		}
	}
}
