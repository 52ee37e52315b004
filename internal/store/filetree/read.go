package filetree

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"strconv"
)

// Check reads a stream to its end, and no further. It fails unless the stream is whole and in order.
func Check(in io.Reader) (Summary, error) { return read(in, nowhere{}) }

// builder is given a stream's entries once they are known to be in order.
type builder interface {
	// add makes an entry in the folder that was last added and not yet left. A file has this size, all of it a hole.
	add(h *tar.Header, size int64) error
	// fill writes to the file that was last added.
	fill(offset int64, data io.Reader) error
	leave() error
}

type nowhere struct{}

func (nowhere) add(*tar.Header, int64) error { return nil }
func (nowhere) fill(int64, io.Reader) error  { return nil }
func (nowhere) leave() error                 { return nil }

// reader holds a stream to its order. So no name comes twice, and each is in a folder that the stream itself made:
// nothing is written through a link.
type reader struct {
	to builder
	// folders lead from the root to the last entry.
	folders []openFolder
	sparse  sparseFile
	size    int64
}

type openFolder struct{ name, lastChild string }

// sparseFile is the last entry, if stretches of data may follow it.
type sparseFile struct {
	name         string
	filled, size int64
}

func read(in io.Reader, to builder) (Summary, error) {
	r := reader{to: to}
	entries := tar.NewReader(in)
	for {
		h, err := entries.Next()
		switch {
		case errors.Is(err, io.EOF):
			return Summary{}, io.ErrUnexpectedEOF
		case err != nil:
			return Summary{}, err
		case h.Typeflag == tar.TypeXGlobalHeader:
			return r.finish(h, entries)
		case h.PAXRecords[offsetRecord] != "":
			err = r.stretch(h, entries)
		default:
			err = r.entry(h, entries)
		}
		if err != nil {
			return Summary{}, fmt.Errorf("%.200q: %w", h.Name, err)
		}
		r.size += (h.Size/blockSize + 1) * blockSize
	}
}

var errDisorder = errors.New("it is out of place in the stream")

func (r *reader) entry(h *tar.Header, data io.Reader) error {
	if err := r.place(h); err != nil {
		return err
	}
	r.sparse = sparseFile{}
	switch h.Typeflag {
	case tar.TypeReg:
		return r.file(h, data)
	case tar.TypeDir:
		r.folders = append(r.folders, openFolder{name: h.Name})
	case tar.TypeLink:
		if !inside(h.Linkname) {
			return errors.New("it is a hard link to something outside")
		}
	case tar.TypeSymlink, tar.TypeFifo:
	default:
		return fmt.Errorf("it has the type %q", h.Typeflag)
	}
	return r.to.add(h, 0)
}

func inside(name string) bool {
	return name != "." && len(name) <= maxPath && filepath.IsLocal(name) && path.Clean(name) == name
}

// place leaves folders until the entry's own is the last.
func (r *reader) place(h *tar.Header) error {
	if len(r.folders) == 0 && h.Name == "." && h.Typeflag == tar.TypeDir {
		return nil
	}
	if !inside(h.Name) {
		return errors.New("it is not a path within the folder")
	}
	for len(r.folders) > 0 {
		parent := &r.folders[len(r.folders)-1]
		if parent.name == path.Dir(h.Name) && parent.lastChild < path.Base(h.Name) {
			parent.lastChild = path.Base(h.Name)
			return nil
		}
		if err := r.leave(); err != nil {
			return err
		}
	}
	return errDisorder
}

func (r *reader) leave() error {
	r.folders = r.folders[:len(r.folders)-1]
	return r.to.leave()
}

func (r *reader) file(h *tar.Header, data io.Reader) error {
	if h.PAXRecords[sizeRecord] == "" {
		if err := r.to.add(h, 0); err != nil {
			return err
		}
		return r.to.fill(0, data)
	}
	size, err := strconv.ParseInt(h.PAXRecords[sizeRecord], 10, 64)
	if err != nil || size < 0 || h.Size != 0 {
		return errors.New("it has a faulty size")
	}
	r.sparse = sparseFile{name: h.Name, size: size}
	return r.to.add(h, size)
}

func (r *reader) stretch(h *tar.Header, data io.Reader) error {
	offset, err := strconv.ParseInt(h.PAXRecords[offsetRecord], 10, 64)
	if err != nil || r.sparse.name == "" || h.Name != r.sparse.name || offset < r.sparse.filled || h.Size > r.sparse.size-offset {
		return errDisorder
	}
	r.sparse.filled = offset + h.Size
	return r.to.fill(offset, data)
}

func (r *reader) finish(h *tar.Header, entries *tar.Reader) (Summary, error) {
	var end ending
	if err := json.Unmarshal([]byte(h.PAXRecords[endRecord]), &end); err != nil {
		return Summary{}, fmt.Errorf("the stream has a faulty end: %w", err)
	}
	if end.Failure != "" {
		return Summary{}, fmt.Errorf("%.500q", end.Failure)
	}
	if _, err := entries.Next(); !errors.Is(err, io.EOF) || len(r.folders) == 0 {
		return Summary{}, errors.Join(err, errors.New("the stream does not end where it should"))
	}
	for len(r.folders) > 0 {
		if err := r.leave(); err != nil {
			return Summary{}, err
		}
	}
	return Summary{Size: r.size, Changed: end.Changed, Skipped: end.Skipped}, nil
}
