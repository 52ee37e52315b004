package datadir

import (
	"os"
	"path/filepath"
	"strings"
)

// ServerFolder is laid out as Dir.Server is. It is that folder, or one that was set aside.
type ServerFolder string

// Record holds the keys to the folder's data.
func (f ServerFolder) Record() string { return filepath.Join(string(f), "record.json") }

// Roster holds the roster as it was last seen.
func (f ServerFolder) Roster() string { return filepath.Join(string(f), "roster.json") }

// Token holds the server token.
func (f ServerFolder) Token() string { return filepath.Join(string(f), "token") }

// EtcdMember holds embedded etcd's data.
func (f ServerFolder) EtcdMember() string { return filepath.Join(string(f), "etcd", "member") }

// SQLite is the database of an endpoint that named no other.
func (f ServerFolder) SQLite() string { return filepath.Join(string(f), "db", "state.db") }

// ServerFolders returns the folders that were set aside, the oldest first, and then the server's own.
func (d Dir) ServerFolders() (folders []ServerFolder) {
	entries, _ := os.ReadDir(string(d))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "server-until-") {
			folders = append(folders, ServerFolder(d.join(entry.Name())))
		}
	}
	return append(folders, ServerFolder(d.Server()))
}

// KeptTokens holds every server token that has been seen here, since snapshots need them. It outlasts the node's identity.
func (d Dir) KeptTokens() string { return d.join("kept-tokens") }
