// Package blobs keeps large files by their digests, and passes them between nodes over links. No sender is trusted: a blob
// counts only once its digest is right.
package blobs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/cluster"
	"rove/internal/store/volumes"
)

// ErrAbsent is a blob that is not where it was looked for.
var ErrAbsent = errors.New("it is not there")

// Source is where blobs are read from.
type Source interface {
	Open(context.Context, cluster.Digest) (Content, error)
}

// Content is an open blob.
type Content struct {
	io.ReadSeekCloser
	Size int64
}

// Folder holds each blob in a file that is named for its hash. It is a Source.
type Folder string

const partial = ".partial"

// Path returns where a blob with a valid digest is kept.
func (f Folder) Path(d cluster.Digest) string { return filepath.Join(string(f), d.Hex()) }

// Open implements Source.
func (f Folder) Open(_ context.Context, d cluster.Digest) (Content, error) {
	if !d.Valid() {
		return Content{}, ErrAbsent
	}
	file, err := os.Open(f.Path(d))
	if errors.Is(err, os.ErrNotExist) {
		return Content{}, ErrAbsent
	} else if err != nil {
		return Content{}, err
	}
	info, err := file.Stat()
	if err != nil {
		return Content{}, errors.Join(err, file.Close())
	}
	return Content{file, info.Size()}, nil
}

// Has reports whether all of a blob is here.
func (f Folder) Has(b cluster.Blob) bool {
	info, err := os.Stat(f.Path(b.Digest))
	return b.Digest.Valid() && err == nil && info.Size() == b.Size
}

// Held returns how much of a blob is here.
func (f Folder) Held(b cluster.Blob) int64 {
	if f.Has(b) {
		return b.Size
	}
	if info, err := os.Stat(f.Path(b.Digest) + partial); err == nil {
		return info.Size()
	}
	return 0
}

// Put stores a blob, if that is what content is.
func (f Folder) Put(b cluster.Blob, content io.Reader) error {
	if err := f.prepare(b, b.Size); err != nil {
		return err
	}
	file, err := os.CreateTemp(string(f), b.Digest.Hex()+".*"+partial)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	return f.finish(b, file, cluster.NewDigester(), content)
}

// Fetch stores a blob from a source, going on from where an earlier try was cut off. Only one may run for a blob at a time.
func (f Folder) Fetch(ctx context.Context, b cluster.Blob, from Source) error {
	if f.Has(b) {
		return nil
	}
	if err := f.prepare(b, b.Size-f.Held(b)); err != nil {
		return err
	}
	content, err := from.Open(ctx, b.Digest)
	if err != nil {
		return err
	}
	defer content.Close()
	file, err := os.OpenFile(f.Path(b.Digest)+partial, os.O_RDWR|os.O_CREATE, fsutil.Private)
	if err != nil {
		return err
	}
	defer file.Close()
	seen := cluster.NewDigester()
	held, err := io.Copy(seen, file)
	if err != nil {
		return err
	}
	if _, err := content.Seek(held, io.SeekStart); err != nil {
		return err
	}
	return f.finish(b, file, seen, content)
}

func (f Folder) prepare(b cluster.Blob, need int64) error {
	if !b.Digest.Valid() {
		return fmt.Errorf("%.80q is no digest", b.Digest)
	}
	room, err := volumes.RoomBesidePods(string(f))
	if err != nil {
		return err
	}
	if room < need {
		return fault.Errorf("%s has room for %s, and needs %s", f, volumes.Bytes(room), volumes.Bytes(need)).Remedy("free some of that disk")
	}
	return fsutil.MakeDir(string(f), 0o700)
}

// finish appends the rest to a file whose beginning the digester has seen, and puts it in place if it is the blob.
func (f Folder) finish(b cluster.Blob, file *os.File, seen *cluster.Digester, rest io.Reader) error {
	oneTooMany := b.Size - seen.Blob().Size + 1
	if _, err := io.Copy(io.MultiWriter(file, seen), io.LimitReader(rest, oneTooMany)); err != nil {
		return err
	}
	if seen.Blob() != b {
		return errors.Join(fmt.Errorf("what came as %s has another digest", b.Digest.Short()), os.Remove(file.Name()))
	}
	if err := file.Sync(); err != nil {
		return err
	}
	return fsutil.Rename(file.Name(), f.Path(b.Digest))
}

// Remove deletes a blob, and any part of it.
func (f Folder) Remove(d cluster.Digest) error {
	if !d.Valid() {
		return nil
	}
	return errors.Join(fsutil.Remove(f.Path(d)), fsutil.Remove(f.Path(d)+partial))
}

// Touch notes that a blob is still wanted.
func (f Folder) Touch(d cluster.Digest) {
	if d.Valid() {
		_ = os.Chtimes(f.Path(d), time.Time{}, time.Now())
	}
}

// Sweep deletes the files that nobody has written or touched for so long, unless wanted says otherwise.
func (f Folder) Sweep(unused time.Duration, wanted func(cluster.Digest) bool) (err error) {
	entries, _ := os.ReadDir(string(f))
	for _, entry := range entries {
		hash, _, _ := strings.Cut(entry.Name(), ".")
		digest := cluster.DigestFromHex(hash)
		info, statErr := entry.Info()
		if statErr == nil && digest.Valid() && time.Since(info.ModTime()).Abs() > unused && !wanted(digest) {
			err = errors.Join(err, fsutil.Remove(filepath.Join(string(f), entry.Name())))
		}
	}
	return err
}

// Sources is a Source that tries each in turn.
type Sources []Source

// Open implements Source.
func (all Sources) Open(ctx context.Context, d cluster.Digest) (content Content, err error) {
	err = ErrAbsent
	for _, source := range all {
		if content, err = source.Open(ctx, d); err == nil {
			break
		}
	}
	return content, err
}
