// Package frame is the format of what travels beside WireGuard's own packets: probes, and packets that are relayed or
// go over TCP. It crosses the wire, so it never changes.
//
// A frame is one byte of Magic, one of Flags, two of the body's length, the Tags of its receiver and its sender, and the body.
package frame

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"

	"rove/internal/cluster/identity"
)

// Magic begins a frame, and no packet of WireGuard's, TLS record or HTTP request.
const Magic = 'r'

const (
	// HeaderSize is what a frame adds to its body.
	HeaderSize = 20
	// MaxSize is above any frame that is sent.
	MaxSize = 2048
)

// Flags say what a frame holds, and how it has come.
type Flags uint8

// The flags.
const (
	// HoldsProbe means that the body is a sealed Probe, and not a packet of WireGuard's.
	HoldsProbe Flags = 1 << iota
	// Relayed means that a server has passed it on.
	Relayed
	// CrossedTCP means that it reached that server, or left it, over TCP.
	CrossedTCP
)

// Tag is a short name for a node.
type Tag [8]byte

// TagOf returns a node's tag.
func TagOf(id identity.ID) Tag {
	sum := sha256.Sum256([]byte(id))
	return Tag(sum[:])
}

// Frame is a message between two nodes. Nothing in its header is authenticated.
type Frame struct {
	Flags    Flags
	To, From Tag
	Body     []byte
}

// Has reports whether the frame has a flag.
func (f Frame) Has(flag Flags) bool { return f.Flags&flag != 0 }

// Append appends the frame as it travels.
func (f Frame) Append(b []byte) []byte {
	b = append(b, Magic, byte(f.Flags))
	b = binary.BigEndian.AppendUint16(b, uint16(len(f.Body)))
	b = append(b, f.To[:]...)
	b = append(b, f.From[:]...)
	return append(b, f.Body...)
}

var errMalformed = errors.New("not a frame")

// Cut takes the first frame from a datagram. There are more if the kernel has joined several. The body shares b's memory.
func Cut(b []byte) (f Frame, rest []byte, ok bool) {
	size, ok := sizeOf(b)
	if !ok || len(b) < size {
		return Frame{}, nil, false
	}
	return Frame{Flags: Flags(b[1]), To: Tag(b[4:]), From: Tag(b[12:]), Body: b[HeaderSize:size]}, b[size:], true
}

// Read takes the next frame from a stream, and not a byte more. The body shares buffer's memory.
func Read(r io.Reader, buffer *[MaxSize]byte) (Frame, error) {
	if _, err := io.ReadFull(r, buffer[:HeaderSize]); err != nil {
		return Frame{}, err
	}
	size, ok := sizeOf(buffer[:])
	if !ok {
		return Frame{}, errMalformed
	}
	if _, err := io.ReadFull(r, buffer[HeaderSize:size]); err != nil {
		return Frame{}, err
	}
	f, _, _ := Cut(buffer[:])
	return f, nil
}

func sizeOf(header []byte) (size int, ok bool) {
	if len(header) < HeaderSize || header[0] != Magic {
		return 0, false
	}
	size = HeaderSize + int(binary.BigEndian.Uint16(header[2:]))
	return size, size <= MaxSize
}
