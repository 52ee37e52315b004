// Package identity is who a node is: a key, and the history of its starts.
package identity

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
)

// ID names a node for ever. It is a digest of the node's public key.
type ID string

// Short is enough of the ID to tell nodes apart by eye.
func (id ID) Short() string { return string(id[:min(8, len(id))]) }

// PublicKey is the public half of a node's key.
type PublicKey []byte

// ID returns the ID of the node that holds the key.
func (p PublicKey) ID() ID {
	sum := sha256.Sum256(p)
	return ID(lowerBase32.EncodeToString(sum[:20]))
}

var lowerBase32 = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567")

// Verify reports whether the key's holder signed message for this purpose.
func (p PublicKey) Verify(purpose string, message, signature []byte) bool {
	return len(p) == ed25519.PublicKeySize && ed25519.Verify(ed25519.PublicKey(p), labelled(purpose, message), signature)
}

// Key is a node's private key.
type Key struct{ ed25519.PrivateKey }

// NewKey makes a key.
func NewKey() Key {
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	return Key{ed25519.NewKeyFromSeed(seed)}
}

// PublicKey returns the public half.
func (k Key) PublicKey() PublicKey { return PublicKey(k.PrivateKey[ed25519.SeedSize:]) }

// ID returns the ID of the node.
func (k Key) ID() ID { return k.PublicKey().ID() }

// SignFor signs message so that the signature is good for no other purpose.
func (k Key) SignFor(purpose string, message []byte) []byte {
	return ed25519.Sign(k.PrivateKey, labelled(purpose, message))
}

func labelled(purpose string, message []byte) []byte {
	return append([]byte("rove "+purpose+"\x00"), message...)
}
