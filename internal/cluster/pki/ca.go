// Package pki makes and checks certificates. It reads no file and no clock.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"time"
)

var (
	// Every certificate is valid from the start of time, so a clock that is behind, here or on a peer,
	// does no harm.
	beginning = time.Unix(0, 0)
	// forever is RFC 5280's "no expiry".
	forever = time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)
)

// Certificate is a CA's certificate. It is PEM in JSON.
type Certificate struct{ x509 *x509.Certificate }

// IsZero reports whether there is no certificate.
func (c Certificate) IsZero() bool { return c.x509 == nil }

// PEM encodes the certificate.
func (c Certificate) PEM() []byte {
	if c.IsZero() {
		return nil
	}
	return encodeCertificate(c.x509.Raw)
}

// Digest is the SHA-256, in hex, of the PEM: what a token pins.
func (c Certificate) Digest() string {
	sum := sha256.Sum256(c.PEM())
	return hex.EncodeToString(sum[:])
}

// KeyHash is the digest of the CA's public key, as kubeadm pins it.
func (c Certificate) KeyHash() string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256(c.x509.RawSubjectPublicKeyInfo))
}

// Verify reports whether the CA signed message for this purpose.
func (c Certificate) Verify(purpose string, message, signature []byte) bool {
	if c.IsZero() {
		return false
	}
	key, ok := c.x509.PublicKey.(*ecdsa.PublicKey)
	return ok && ecdsa.VerifyASN1(key, digest(purpose, message), signature)
}

// MarshalText implements encoding.TextMarshaler.
func (c Certificate) MarshalText() ([]byte, error) { return c.PEM(), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *Certificate) UnmarshalText(text []byte) (err error) {
	c.x509, err = x509.ParseCertificate(firstBlock(text, "CERTIFICATE"))
	return err
}

// CA is a certificate authority with its key.
type CA struct {
	Certificate Certificate
	key         *ecdsa.PrivateKey
}

// NewCA makes a CA that never expires.
func NewCA(name string) (CA, error) {
	key, err := NewKey()
	if err != nil {
		return CA{}, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		NotBefore:             beginning,
		NotAfter:              forever,
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
		IsCA:                  true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return CA{}, err
	}
	parsed, err := x509.ParseCertificate(der)
	return CA{Certificate{parsed}, key}, err
}

// IsZero reports whether there is no CA.
func (a CA) IsZero() bool { return a.key == nil }

// KeyPEM encodes the private key.
func (a CA) KeyPEM() []byte { return EncodeKey(a.key) }

// SignFor signs message so that the signature is good for no other purpose, nor as a certificate's.
func (a CA) SignFor(purpose string, message []byte) ([]byte, error) {
	return ecdsa.SignASN1(rand.Reader, a.key, digest(purpose, message))
}

// MarshalJSON implements json.Marshaler.
func (a CA) MarshalJSON() ([]byte, error) {
	return json.Marshal(string(a.Certificate.PEM()) + string(a.KeyPEM()))
}

// UnmarshalJSON implements json.Unmarshaler.
func (a *CA) UnmarshalJSON(data []byte) error {
	var bundle string
	if err := json.Unmarshal(data, &bundle); err != nil {
		return err
	}
	certificate, key, err := parseBundle([]byte(bundle))
	*a = CA{Certificate{certificate}, key}
	return err
}

// NewKey makes a key for a certificate.
func NewKey() (*ecdsa.PrivateKey, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }

// EncodeKey returns a key from NewKey as PEM.
func EncodeKey(key *ecdsa.PrivateKey) []byte {
	der, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		panic(fmt.Sprintf("pki: a key that NewKey did not make: %v", err))
	}
	return pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})
}

// Split returns the certificate and the key of a bundle, each as PEM.
func Split(bundle []byte) (certificate, key []byte, err error) {
	parsed, private, err := parseBundle(bundle)
	if err != nil {
		return nil, nil, err
	}
	return encodeCertificate(parsed.Raw), EncodeKey(private), nil
}

func parseBundle(bundle []byte) (*x509.Certificate, *ecdsa.PrivateKey, error) {
	certificate, err := x509.ParseCertificate(firstBlock(bundle, "CERTIFICATE"))
	if err != nil {
		return nil, nil, err
	}
	key, err := x509.ParseECPrivateKey(firstBlock(bundle, "EC PRIVATE KEY"))
	if err != nil {
		return nil, nil, err
	}
	if !key.PublicKey.Equal(certificate.PublicKey) {
		return nil, nil, errors.New("the key is not the certificate's")
	}
	return certificate, key, nil
}

func encodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func firstBlock(text []byte, kind string) []byte {
	for {
		var block *pem.Block
		if block, text = pem.Decode(text); block == nil {
			return nil
		} else if block.Type == kind {
			return block.Bytes
		}
	}
}

func digest(purpose string, message []byte) []byte {
	sum := sha256.Sum256(append([]byte("rove "+purpose+"\x00"), message...))
	return sum[:]
}
