package datastore

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/cluster"
	"rove/internal/cluster/token"
)

// WriteTokens puts the record's tokens where people look for them. The server token that was there is kept first: it may
// be the only one that opens some snapshot.
func WriteTokens(dir datadir.Dir, r cluster.Record) error {
	if former, err := ReadToken(dir.ServerToken()); err == nil {
		if err := keep(dir, former); err != nil {
			return err
		}
	}
	return errors.Join(
		KeepTokens(dir, r),
		writeToken(dir.ServerToken(), r.Token(r.ServerSecret), token.ForServer),
		writeToken(dir.AgentToken(), r.Token(r.AgentSecret), token.ForAgent),
	)
}

// KeepTokens keeps every server token that the record has had, for good.
func KeepTokens(dir datadir.Dir, r cluster.Record) error {
	tokens := []token.Token{r.Token(r.ServerSecret)}
	for _, secret := range r.FormerSecrets {
		tokens = append(tokens, r.Token(secret))
	}
	return keep(dir, tokens...)
}

func keep(dir datadir.Dir, tokens ...token.Token) error {
	// A fingerprint is costly, so what is kept already is told by its content.
	kept := readTokens(dir.KeptTokens())
	for _, t := range tokens {
		if slices.Contains(kept, t) || t.Pin == "" {
			continue
		}
		if err := fsutil.MakeDir(dir.KeptTokens(), 0o700); err != nil {
			return err
		}
		if err := writeToken(KeptToken(dir, cluster.IDOf(t.Pin), token.Fingerprint(t.Secret)), t, token.ForServer); err != nil {
			return err
		}
	}
	return nil
}

// KeptToken is the file in which a cluster's server token is kept.
func KeptToken(dir datadir.Dir, id cluster.ID, fingerprint string) string {
	return filepath.Join(dir.KeptTokens(), string(id)+"-"+fingerprint)
}

// KnownSecrets returns every server token on this disk, by fingerprint.
func KnownSecrets(dir datadir.Dir) map[string]string {
	tokens := readTokens(dir.KeptTokens())
	// A release that kept no tokens left its own only in these.
	for _, folder := range dir.ServerFolders() {
		if t, err := ReadToken(folder.Token()); err == nil {
			tokens = append(tokens, t)
		}
		if record, err := fsutil.Load[cluster.Record](folder.Record()); err == nil {
			tokens = append(tokens, record.Token(record.ServerSecret))
		}
	}
	secrets := map[string]string{}
	for _, t := range tokens {
		secrets[token.Fingerprint(t.Secret)] = t.Secret
	}
	return secrets
}

// ReadToken reads a file that holds a token.
func ReadToken(path string) (token.Token, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return token.Token{}, err
	}
	return token.Parse(strings.TrimSuffix(string(text), "\n"))
}

func readTokens(folder string) (tokens []token.Token) {
	files, _ := os.ReadDir(folder)
	for _, file := range files {
		if t, err := ReadToken(filepath.Join(folder, file.Name())); err == nil {
			tokens = append(tokens, t)
		}
	}
	return tokens
}

func writeToken(path string, t token.Token, role string) error {
	return fsutil.Write(path, fmt.Appendln(nil, t.Format(role)), fsutil.Private)
}
