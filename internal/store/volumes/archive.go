package volumes

import (
	"bufio"
	"context"
	"io"

	"rove/internal/base/fault"
	"rove/internal/store/archive"
	"rove/internal/store/filetree"
)

// Source returns a volume's files, as a filetree stream, from whichever node has them.
type Source func(context.Context, archive.Volume) (io.ReadCloser, error)

// Write writes an archive with the data of each volume that the entries describe. A volume that cannot be read does not
// fail it: the inventory says why it is missing.
func Write(ctx context.Context, out io.Writer, h archive.Header, m archive.Manifest, entries archive.Entries, source Source) (Inventory, error) {
	var inv Inventory
	noted := func(yield func(archive.Entry) error) error {
		return entries(func(e archive.Entry) error {
			inv.Note(e)
			return yield(e)
		})
	}
	err := archive.WriteWithVolumes(out, h, m, noted, func(add func(archive.Volume, func(io.Writer) archive.Outcome) error) error {
		for i := range inv {
			err := add(inv[i].Volume, func(files io.Writer) archive.Outcome {
				inv[i].Outcome = source.save(ctx, inv[i], files)
				return inv[i].Outcome
			})
			if err != nil {
				return err
			}
		}
		return ctx.Err()
	})
	return inv, err
}

func (source Source) save(ctx context.Context, item Item, files io.Writer) archive.Outcome {
	if item.Node == "" {
		return item.Outcome
	}
	stream, err := source(ctx, item.Volume)
	if err != nil {
		cause, _ := fault.Split(err.Error()) // the remedy would be stale by the time of a restore
		return archive.Outcome{Missing: cause}
	}
	defer stream.Close()
	defer context.AfterFunc(ctx, func() { stream.Close() })()
	summary, err := filetree.Check(bufio.NewReaderSize(io.TeeReader(stream, files), 128<<10))
	if err != nil {
		return archive.Outcome{Missing: "reading it from " + item.Node + " failed: " + err.Error()}
	}
	return archive.Outcome{Summary: summary}
}

// Verify reads the rest of an archive whose entries were noted, and records what it has of each volume.
func (inv Inventory) Verify(ctx context.Context, r *archive.Reader) error {
	faults := map[string]error{}
	outcomes, err := r.Volumes(func(v archive.Volume, files io.Reader) error {
		_, faults[v.Name] = filetree.Check(interruptible{ctx, files})
		return ctx.Err()
	})
	for i, item := range inv {
		outcome, saved := outcomes[item.Name]
		if fault := faults[item.Name]; fault != nil && outcome.Missing == "" {
			outcome = archive.Outcome{Missing: "its files do not read: " + fault.Error()}
		}
		if saved {
			inv[i].Outcome = outcome
		}
	}
	return err
}

// interruptible is a reader that fails once a context has ended.
type interruptible struct {
	ctx context.Context
	in  io.Reader
}

func (r interruptible) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.in.Read(p)
}
