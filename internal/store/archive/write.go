package archive

import (
	"bufio"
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
	h.Format, h.Cluster, h.Token = Format, m.Record.ID(), token.Fingerprint(m.Record.ServerSecret)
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

	w := bufio.NewWriter(layers[len(layers)-1])
	frame := func(parts ...[]byte) error {
		body := slices.Concat(parts...)
		_, err := w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
		return err
	}
	if err := errors.Join(frame(line), frame(manifest), entries(func(e Entry) error {
		expires := []byte{0}
		if e.Expires {
			expires[0] = 1
		}
		return frame(expires, binary.BigEndian.AppendUint32(nil, uint32(len(e.Key))), []byte(e.Key), e.Value)
	})); err != nil {
		return err // and with no proper end, what was written cannot pass for whole
	}
	err = errors.Join(frame(), w.Flush())
	for _, layer := range slices.Backward(layers) {
		err = errors.Join(err, layer.Close())
	}
	return err
}
