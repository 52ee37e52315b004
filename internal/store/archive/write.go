package archive

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"slices"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"

	"rove/internal/cluster/token"
)

// Write writes an archive that the manifest's server token opens.
func Write(out io.Writer, h Header, m Manifest, entries Entries) error {
	h.Format = formatPlain
	return write(out, h, m, func(w frameWriter) error { return w.entries(entries) })
}

// write gives the archive a proper end only if body succeeds, so that a part cannot pass for the whole.
func write(out io.Writer, h Header, m Manifest, body func(frameWriter) error) error {
	h.Cluster = m.Record.ID()
	h.Token = token.Fingerprint(m.Record.ServerSecret)
	line, lineErr := json.Marshal(h)
	manifest, manifestErr := json.Marshal(m)
	recipient, err := age.NewScryptRecipient(passphrase(m.Record.ServerSecret))
	if err := errors.Join(lineErr, manifestErr, err); err != nil {
		return err
	}
	recipient.SetWorkFactor(workFactor)
	if _, err := io.WriteString(out, magic+string(line)+"\n"); err != nil {
		return err
	}
	sealed, err := age.Encrypt(out, recipient)
	if err != nil {
		return err
	}
	layers := []io.WriteCloser{sealed}
	if h.Compressed {
		packed, err := zstd.NewWriter(sealed, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
		if err != nil {
			return err
		}
		layers = append(layers, packed)
	}

	w := frameWriter{bufio.NewWriter(layers[len(layers)-1])}
	if err := cmp.Or(w.frame(line), w.frame(manifest), body(w)); err != nil {
		return err
	}
	err = w.out.Flush()
	for _, layer := range slices.Backward(layers) {
		err = cmp.Or(err, layer.Close())
	}
	return err
}

// frameWriter fails for good once it has failed, as its buffer does.
type frameWriter struct{ out *bufio.Writer }

func (w frameWriter) frame(body []byte) error {
	if _, err := w.out.Write(binary.BigEndian.AppendUint32(nil, uint32(len(body)))); err != nil {
		return err
	}
	_, err := w.out.Write(body)
	return err
}

func (w frameWriter) entries(entries Entries) error {
	err := entries(func(e Entry) error {
		expires := []byte{0}
		if e.Expires {
			expires[0] = 1
		}
		return w.frame(slices.Concat(expires, binary.BigEndian.AppendUint32(nil, uint32(len(e.Key))), []byte(e.Key), e.Value))
	})
	if err != nil {
		return err
	}
	return w.frame(nil)
}
