package config

import (
	"errors"
	"io/fs"
	"strings"

	"rove/internal/cluster/token"
)

// Secret is a setting that is never printed. It may be in a file, which is read when it is needed: a
// node that has joined does not need it, and one that has not may be early.
type Secret struct {
	text string
	path string
}

// SecretIn returns the secret that a file holds.
func SecretIn(path string) Secret { return Secret{path: path} }

// IsSet reports whether the setting was given.
func (s Secret) IsSet() bool { return s != Secret{} }

// Reveal returns the secret, or nothing if it is not set. A missing file is fs.ErrNotExist.
func (s Secret) Reveal() (string, error) {
	if s.path == "" {
		return s.text, nil
	}
	text, err := readText(s.path)
	return strings.TrimSpace(text), err
}

// String is a short digest: enough to compare two machines by, and slow to guess from.
func (s Secret) String() string {
	text, err := s.Reveal()
	if err != nil {
		return "(unread: " + err.Error() + ")"
	}
	return "digest:" + token.Fingerprint(text)
}

// GoString keeps the secret out of %#v too.
func (s Secret) GoString() string { return s.String() }

// unread reports whether err is about a secret's file that is not there yet, or is not this user's.
func unread(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)
}
