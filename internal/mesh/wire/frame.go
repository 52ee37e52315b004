// Package wire is how rove's processes talk: bounded JSON frames, typed calls, and TLS between keys.
package wire

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
)

// Limits on the size of a frame.
const (
	// FromStranger is for a sender that has proved nothing yet.
	FromStranger = 64 << 10
	FromMember   = 8 << 20
)

// Send writes v as one frame.
func Send[T any](w io.Writer, v T) error {
	body, err := json.Marshal(v)
	if err != nil {
		return err
	}
	_, err = w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
	return err
}

// Receive reads one frame of at most limit bytes, and nothing beyond it.
func Receive[T any](r io.Reader, limit uint32) (v T, err error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return v, err
	}
	if size > limit {
		return v, fmt.Errorf("a message of %d bytes is over the limit of %d", size, limit)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(r, body); err != nil {
		return v, err
	}
	err = json.Unmarshal(body, &v)
	return v, err
}
