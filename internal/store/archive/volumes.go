package archive

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"

	"rove/internal/store/filetree"
)

// Volume is a local-path volume.
type Volume struct {
	// Name is the PersistentVolume's, and Claim is NAMESPACE/NAME.
	Name  string `json:"name"`
	Claim string `json:"claim"`
	Node  string `json:"node"`
	Path  string `json:"path"`
}

// String names the volume as its user knows it.
func (v Volume) String() string { return cmp.Or(v.Claim, v.Name) }

// Outcome is how the saving of a volume went.
type Outcome struct {
	filetree.Summary
	// Missing is why the archive lacks the volume's data. Whatever files it has of the volume then do not count.
	Missing string `json:"missing,omitempty"`
}

// Volumes calls add for each volume in turn, until either fails. The function that it passes writes a filetree stream.
type Volumes func(add func(Volume, func(files io.Writer) Outcome) error) error

// WriteWithVolumes is Write, with volumes after the entries.
func WriteWithVolumes(out io.Writer, h Header, m Manifest, entries Entries, volumes Volumes) error {
	h.Format = formatVolumes
	return write(out, h, m, func(w frameWriter) error {
		if err := w.entries(entries); err != nil {
			return err
		}
		if err := volumes(w.volume); err != nil {
			return err
		}
		return w.frame(nil)
	})
}

func (w frameWriter) volume(v Volume, save func(io.Writer) Outcome) error {
	if err := writeJSON(w, v); err != nil {
		return err
	}
	outcome := save(filesWriter{w})
	return cmp.Or(w.frame(nil), writeJSON(w, outcome))
}

func writeJSON[T Volume | Outcome](w frameWriter, value T) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return w.frame(body)
}

// filesWriter makes a frame of each write.
type filesWriter struct{ frames frameWriter }

func (w filesWriter) Write(p []byte) (written int, err error) {
	for written < len(p) {
		size := min(len(p)-written, maxFrame)
		if err := w.frames.frame(p[written : written+size]); err != nil {
			return written, err
		}
		written += size
	}
	return written, nil
}

// Volumes reads what follows the entries, and returns nil only if the archive was whole to its last byte. It calls
// files with each volume, which may read as much as it likes, and returns the outcomes by the volumes' names.
func (r *Reader) Volumes(files func(Volume, io.Reader) error) (map[string]Outcome, error) {
	outcomes := map[string]Outcome{}
	if !r.Header.HasVolumes() {
		return outcomes, nil
	}
	for {
		body, err := r.frame()
		if err != nil {
			return nil, damaged(err)
		}
		if len(body) == 0 {
			return outcomes, r.end()
		}
		var v Volume
		if err := json.Unmarshal(body, &v); err != nil {
			return nil, damaged(err)
		}
		if outcomes[v.Name], err = r.volume(v, files); err != nil {
			return nil, err
		}
	}
}

func (r *Reader) volume(v Volume, files func(Volume, io.Reader) error) (outcome Outcome, err error) {
	in := &filesReader{archive: r}
	if err := files(v, in); err != nil && in.damage == nil {
		return outcome, err
	}
	if _, err := io.Copy(io.Discard, in); err != nil {
		return outcome, damaged(err)
	}
	body, err := r.frame()
	if err := cmp.Or(err, json.Unmarshal(body, &outcome)); err != nil {
		return outcome, damaged(err)
	}
	return outcome, nil
}

// filesReader joins frames, up to an empty one.
type filesReader struct {
	archive *Reader
	left    uint32
	ended   bool
	damage  error
}

func (f *filesReader) Read(p []byte) (n int, err error) {
	switch {
	case f.damage != nil:
		return 0, f.damage
	case f.ended:
		return 0, io.EOF
	case f.left == 0:
		f.left, err = f.archive.frameSize()
		f.ended = f.left == 0
	default:
		n, err = f.archive.frames.Read(p[:min(len(p), int(f.left))])
		f.left -= uint32(n)
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	f.damage = err
	return n, err
}
