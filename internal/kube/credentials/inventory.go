package credentials

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	"rove/internal/base/clock"
	"rove/internal/base/datadir"
	"rove/internal/cluster/pki"
)

// Held is a certificate on a node's disk.
type Held struct {
	Name string `json:"name"`
	Path string `json:"path"`
	// Expires is zero for one that cannot be read.
	Expires time.Time `json:"expires,omitzero"`
}

// Problem says why the certificate needs a person's eye, or nothing.
func (h Held) Problem() string {
	switch left := h.Expires.Sub(clock.Now()); {
	case h.Expires.IsZero():
		return "is damaged"
	case left < 0:
		return "has expired"
	case left < lifetime()/12: // long after it was due
		return "expires soon"
	}
	return ""
}

// Inventory returns the certificates in a data directory. Its CAs, which never expire, are not listed.
func Inventory(dir datadir.Dir) []Held {
	all := []Held{}
	for _, folder := range []string{dir.Server("tls"), dir.Agent()} {
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			if name, isBundle := strings.CutSuffix(entry.Name(), ".pem"); isBundle {
				path := filepath.Join(folder, entry.Name())
				text, _ := os.ReadFile(path)
				all = append(all, Held{name, path, pki.Expiry(text)})
			}
		}
	}
	return all
}
