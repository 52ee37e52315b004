// Package token reads, makes and proves the secrets that admit a node to a cluster.
package token

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"regexp"
	"strings"
	"sync"

	"golang.org/x/crypto/argon2"
)

const (
	// generatedPrefix and generatedLength make a secret that was cut in copying recognisable.
	generatedPrefix = "rove_"
	generatedLength = len(generatedPrefix) + 26

	// weakBelow is the length under which a chosen secret could be guessed by someone who has posed as
	// a server and so holds a proof to try guesses against.
	weakBelow = 16
)

// The role words of the long form, which are k3s's.
const (
	ForServer = "server"
	ForAgent  = "node"
)

var (
	longForm = regexp.MustCompile(`(?s)^K10([0-9a-f]{64})::([a-z]+):(.+)$`)
	// cutLongForm is a beginning of the long form with enough of the digest that no one chose it.
	cutLongForm = regexp.MustCompile(`^K10[0-9a-f]{8,64}(:|::[a-z]*:?)?$`)

	// ErrCut is a token whose end is missing.
	ErrCut = errors.New("the token is cut short")
)

// Token is a secret, and perhaps the CA of the one cluster that it is for.
type Token struct {
	// Pin is the digest of the cluster's CA, or empty.
	Pin    string
	Secret string
}

// Parse reads any secret, or the long form K10<pin>::<role>:<secret>.
func Parse(text string) (Token, error) {
	t := Token{Secret: text}
	if m := longForm.FindStringSubmatch(text); m != nil {
		t = Token{Pin: m[1], Secret: m[3]}
	}
	switch {
	case text == "":
		return Token{}, errors.New("the token is empty")
	case t.Pin == "" && cutLongForm.MatchString(text),
		t.Pin != "" && strings.HasPrefix(generatedPrefix, t.Secret) && t.Secret != "rove",
		t.Pin != "" && strings.HasPrefix(t.Secret, generatedPrefix) && len(t.Secret) < generatedLength && isBase32(t.Secret[len(generatedPrefix):]):
		return Token{}, ErrCut
	}
	return t, nil
}

func isBase32(s string) bool { return strings.Trim(s, "abcdefghijklmnopqrstuvwxyz234567") == "" }

// NewSecret makes a secret of 130 bits.
func NewSecret() string { return generatedPrefix + strings.ToLower(rand.Text()) }

// Format returns the long form, for ForServer or ForAgent.
func (t Token) Format(role string) string { return "K10" + t.Pin + "::" + role + ":" + t.Secret }

// String keeps the secret out of logs.
func (t Token) String() string { return "(token)" }

// Weak reports whether the secret is short enough to deserve a warning.
func (t Token) Weak() bool { return len(t.Secret) < weakBelow }

// Key is what a secret is stretched into. It admits as the secret does.
type Key []byte

// Derive stretches a secret, with the Argon2id cost that OWASP gives as its minimum: a small board has
// to bear it. The salt is fixed because new servers must agree on the key before there is a cluster.
func Derive(secret string) Key {
	derived.Lock()
	defer derived.Unlock()
	if derived.keys[secret] == nil {
		derived.keys[secret] = argon2.IDKey([]byte(secret), []byte("rove token v1"), 2, 19*1024, 1, 32)
	}
	return derived.keys[secret]
}

// derived saves stretching a secret twice. A process meets only the few that its owner gives it.
var derived = struct {
	sync.Mutex
	keys map[string]Key
}{keys: map[string]Key{}}

// Fingerprint tells secrets apart, and is slow to guess from.
func Fingerprint(secret string) string {
	return hex.EncodeToString(Derive(secret).Prove([]byte("display"))[:4])
}

// Prove returns a proof of knowing the key that is good only for these parts.
func (k Key) Prove(parts ...[]byte) []byte {
	mac := hmac.New(sha256.New, k)
	for _, part := range parts {
		mac.Write(binary.BigEndian.AppendUint32(nil, uint32(len(part))))
		mac.Write(part)
	}
	return mac.Sum(nil)
}

// Proved reports whether proof came from Prove with the same key and parts.
func (k Key) Proved(proof []byte, parts ...[]byte) bool { return hmac.Equal(proof, k.Prove(parts...)) }
