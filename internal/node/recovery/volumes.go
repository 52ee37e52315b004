package recovery

import (
	"rove/internal/base/fsutil"
	"rove/internal/cluster"
	"rove/internal/node/console"
	"rove/internal/store/volumes"
)

// tellVolumes says what the restored server, which has this name, will do with each volume.
func (r rebuilder) tellVolumes(inventory volumes.Inventory, self string) {
	roster, _ := fsutil.Load[cluster.Roster](r.Config.DataDir.Roster()) // which the restore has just written
	for _, item := range inventory {
		_, stays := roster.ByName(item.Node)
		switch {
		case !item.Held():
			r.Console.Warn("No data for the volume %s: %s. It has only what is still on %s", item.Volume, item.Missing, item.Node)
		case item.Node == self:
			r.Console.Done("The volume %s goes back in place when this server starts", item.Volume)
		case stays:
			r.Console.Done("The volume %s goes back to %s once that links. If %[2]s is gone for good, start this server and run: rove node remove %[2]s", item.Volume, item.Node)
		default:
			r.Console.Done("The volume %s moves to another node when this server starts, since %s has left the cluster. Anything newer stays in %s there", item.Volume, item.Node, item.Path)
		}
	}
	if len(inventory.Missing()) < len(inventory) {
		r.Console.Say("   A volume whose folder still exists on a node that stays keeps its data, and the snapshot's copy is put beside it.")
	}
}

// warnOfMoves names, before anything is done, the volumes that will not go on with the data that their nodes may still have.
func warnOfMoves(out *console.Console, inventory volumes.Inventory, next cluster.Roster) {
	for _, item := range inventory {
		if _, stays := next.ByName(item.Node); item.Held() && !stays {
			out.Say("  - gives the volume %s the snapshot's data, on another node; anything newer stays in %s on %s", item.Volume, item.Path, item.Node)
		}
	}
}
