package cluster

import (
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"regexp"
	"strings"
)

// Digest names content by its hash, as sha256:HEX.
type Digest string

const digestPrefix = "sha256:"

var digestForm = regexp.MustCompile(`^` + digestPrefix + `[0-9a-f]{64}$`)

// DigestFromHex returns the digest with this hash.
func DigestFromHex(text string) Digest { return Digest(digestPrefix + text) }

// Valid reports whether the digest is well formed, and so safe in a path.
func (d Digest) Valid() bool { return digestForm.MatchString(string(d)) }

// Hex returns the hash alone.
func (d Digest) Hex() string { return strings.TrimPrefix(string(d), digestPrefix) }

// Short is enough of the hash for a person.
func (d Digest) Short() string { return d.Hex()[:min(12, len(d.Hex()))] }

// Blob is content that nodes pass to each other.
type Blob struct {
	Digest Digest `json:"digest"`
	Size   int64  `json:"size"`
}

// Digester describes what is written to it.
type Digester struct {
	sum  hash.Hash
	size int64
}

// NewDigester returns one that has seen nothing.
func NewDigester() *Digester { return &Digester{sum: sha256.New()} }

func (d *Digester) Write(p []byte) (int, error) {
	d.size += int64(len(p))
	return d.sum.Write(p)
}

// Blob describes what was written so far.
func (d *Digester) Blob() Blob {
	return Blob{DigestFromHex(hex.EncodeToString(d.sum.Sum(nil))), d.size}
}
