// Package credentials keeps certificates and kubeconfigs on disk in step with what they should say.
package credentials

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"errors"
	"os"
	"time"

	"rove/internal/base/clock"
	"rove/internal/base/fsutil"
	"rove/internal/cluster/pki"
)

// Issuer returns a certificate, as PEM, for a public key.
type Issuer func(context.Context, pki.Leaf, *ecdsa.PublicKey) ([]byte, error)

// Bundle is one file with a certificate and its key, so that no reader can meet the two out of step.
type Bundle struct {
	Path  string
	Leaf  pki.Leaf
	CA    pki.Certificate
	Issue Issuer
}

// Local returns a bundle that is issued on the spot.
func Local(path string, ca pki.CA, leaf pki.Leaf) Bundle {
	return Bundle{path, leaf, ca.Certificate, func(_ context.Context, leaf pki.Leaf, key *ecdsa.PublicKey) ([]byte, error) {
		return issue(ca, leaf, key)
	}}
}

// LifetimeVariable lets a test shorten the life of certificates.
const LifetimeVariable = "ROVE_TEST_CERTIFICATE_LIFETIME"

func lifetime() time.Duration {
	short, _ := time.ParseDuration(os.Getenv(LifetimeVariable))
	return cmp.Or(short, pki.Year)
}

// CheckEvery is how often certificates should be looked at. It is short because clocks jump and machines sleep.
func CheckEvery() time.Duration { return min(lifetime()/24, 30*time.Second) }

func issue(ca pki.CA, leaf pki.Leaf, key *ecdsa.PublicKey) ([]byte, error) {
	leaf.Lifetime = lifetime()
	return ca.Issue(leaf, key, clock.Plausible())
}

// Standing judges the file as it is.
func (b Bundle) Standing() pki.Standing {
	text, _ := os.ReadFile(b.Path)
	b.Leaf.Lifetime = lifetime()
	return b.Leaf.Judge(text, b.CA, clock.Plausible())
}

// Ensure replaces each file that is not current.
func Ensure(ctx context.Context, bundles ...Bundle) error {
	var errs []error
	for _, b := range bundles {
		if b.Standing() != pki.Current {
			errs = append(errs, b.renew(ctx))
		}
	}
	return errors.Join(errs...)
}

// Rotate replaces each file.
func Rotate(ctx context.Context, bundles ...Bundle) (err error) {
	for _, b := range bundles {
		err = errors.Join(err, b.renew(ctx))
	}
	return err
}

func (b Bundle) renew(ctx context.Context) error {
	key, err := pki.NewKey()
	if err != nil {
		return err
	}
	certificate, err := b.Issue(ctx, b.Leaf, &key.PublicKey)
	if err != nil {
		return err
	}
	return fsutil.Write(b.Path, append(certificate, pki.EncodeKey(key)...), fsutil.Private)
}
