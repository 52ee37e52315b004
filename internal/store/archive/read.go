package archive

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"

	"rove/internal/base/fault"
	"rove/internal/cluster/token"
)

func damaged(cause error) error {
	return fault.Errorf("the snapshot is cut short or altered: %w", cause).Remedy("copy it again, or use another")
}

// ReadHeader reads what needs no token. Only Open shows that it is true.
func ReadHeader(in io.Reader) (Header, error) {
	h, _, err := readHeader(bufio.NewReader(in))
	return h, err
}

func readHeader(in *bufio.Reader) (h Header, line []byte, err error) {
	if first, _ := in.ReadSlice('\n'); string(first) != magic {
		return h, nil, fault.Errorf("this is not a rove snapshot").Remedy("give a file that rove snapshot save made")
	}
	if line, err = in.ReadSlice('\n'); err == nil {
		err = json.Unmarshal(line, &h)
	}
	if err != nil {
		return h, nil, damaged(err)
	}
	if h.Format > Format {
		return h, nil, fault.Errorf("the snapshot has format %d, and this rove reads up to %d", h.Format, Format).Remedy("use the newer rove that made it")
	}
	return h, bytes.Clone(line[:len(line)-1]), nil
}

// Reader is an open archive.
type Reader struct {
	Header   Header
	Manifest Manifest
	frames   io.Reader
}

// Open reads an archive as far as its entries.
func Open(in io.Reader, secret string) (*Reader, error) {
	buffered := bufio.NewReader(in)
	h, line, err := readHeader(buffered)
	if err != nil {
		return nil, err
	}
	if given := token.Fingerprint(secret); given != h.Token {
		return nil, fault.Errorf("the snapshot needs the token with fingerprint %.8q, and this one's is %q", h.Token, given).
			Remedy("give, as --token or --token-file, the server token that cluster %.12q had at %s", h.Cluster, h.Created.Format(time.RFC3339))
	}
	r := &Reader{Header: h}
	if err := r.unseal(buffered, secret, line); err != nil {
		return nil, damaged(err)
	}
	return r, nil
}

func (r *Reader) unseal(in io.Reader, secret string, header []byte) error {
	identity, err := age.NewScryptIdentity(passphrase(secret))
	if err != nil {
		return err
	}
	identity.SetMaxWorkFactor(workFactor)
	if r.frames, err = age.Decrypt(in, identity); err != nil {
		return err
	}
	if r.Header.Compressed {
		// With no concurrency it starts no goroutine, and so needs no closing.
		if r.frames, err = zstd.NewReader(r.frames, zstd.WithDecoderConcurrency(1)); err != nil {
			return err
		}
	}
	if sealed, err := r.frame(); err != nil {
		return err
	} else if !bytes.Equal(sealed, header) {
		return errors.New("its header is not the one that it was made with")
	}
	manifest, err := r.frame()
	if err != nil {
		return err
	}
	return errors.Join(json.Unmarshal(manifest, &r.Manifest), r.Manifest.Record.Validate())
}

func (r *Reader) frameSize() (size uint32, err error) {
	if err := binary.Read(r.frames, binary.BigEndian, &size); err != nil {
		return 0, err
	}
	if size > maxFrame {
		return 0, fmt.Errorf("it has a frame of %d bytes", size)
	}
	return size, nil
}

func (r *Reader) frame() ([]byte, error) {
	size, err := r.frameSize()
	if err != nil {
		return nil, err
	}
	body := make([]byte, size)
	_, err = io.ReadFull(r.frames, body)
	return body, err
}

// Entries reads the entries. It returns nil only if they were whole and, unless volumes follow, so was the archive.
func (r *Reader) Entries(yield func(Entry) error) error {
	for {
		body, err := r.frame()
		if err != nil {
			return damaged(err)
		}
		if len(body) == 0 {
			break
		}
		const fixed = 5 // the flag, and the key's length
		if len(body) < fixed || int(binary.BigEndian.Uint32(body[1:])) > len(body)-fixed {
			return damaged(errors.New("it has a faulty entry"))
		}
		keyEnd := fixed + int(binary.BigEndian.Uint32(body[1:]))
		if err := yield(Entry{Key: string(body[fixed:keyEnd]), Value: body[keyEnd:], Expires: body[0] == 1}); err != nil {
			return err
		}
	}
	if r.Header.HasVolumes() {
		return nil
	}
	return r.end()
}

func (r *Reader) end() error {
	if extra, err := io.Copy(io.Discard, r.frames); err != nil || extra > 0 {
		return damaged(errors.Join(err, errors.New("it does not end where it should")))
	}
	return nil
}
