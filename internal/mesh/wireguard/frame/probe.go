package frame

import (
	"crypto/rand"
	"encoding/json"
	"net/netip"
	"time"

	"golang.org/x/crypto/nacl/box"
)

// Probe is a ping, or the pong that answers it. A pong proves that a way leads to the holder of a key, and back.
type Probe struct {
	// From keeps a probe from being played back to its sender, since both directions have one secret.
	From Tag  `json:"from"`
	Pong bool `json:"pong,omitempty"`
	// Trial names the way that a ping took, and Sent is by its sender's clock. The pong repeats both.
	Trial uint64        `json:"trial"`
	Sent  time.Duration `json:"sent"`
	// Place changes when the sender moves, or starts again.
	Place uint64 `json:"place"`
	// Saw, in a pong, is where the ping came from.
	Saw netip.AddrPort `json:"saw,omitzero"`
	// SeenAt, in a ping, is where servers see the sender.
	SeenAt []netip.AddrPort `json:"seenAt,omitempty"`
}

// Secret is what two nodes share by knowing each other's public keys.
type Secret [32]byte

const nonceSize = 24

// SecretOf returns the secret of this node and a peer.
func SecretOf(private, peer [32]byte) *Secret {
	var secret [32]byte
	box.Precompute(&secret, &peer, &private)
	return (*Secret)(&secret)
}

// Seal returns the frame that takes a probe to the secret's other holder.
func (s *Secret) Seal(p Probe, to Tag) Frame {
	text, _ := json.Marshal(p) // numbers and addresses
	var nonce [nonceSize]byte
	rand.Read(nonce[:])
	return Frame{Flags: HoldsProbe, To: to, From: p.From, Body: box.SealAfterPrecomputation(nonce[:], text, &nonce, (*[32]byte)(s))}
}

// Open returns a frame's probe, if the frame's sender sealed it with this secret.
func (s *Secret) Open(f Frame) (p Probe, ok bool) {
	if len(f.Body) < nonceSize {
		return Probe{}, false
	}
	text, ok := box.OpenAfterPrecomputation(nil, f.Body[nonceSize:], (*[nonceSize]byte)(f.Body), (*[32]byte)(s))
	if !ok || json.Unmarshal(text, &p) != nil {
		return Probe{}, false
	}
	return p, p.From == f.From
}
