package archive

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"rove/internal/cluster/clustertest"
	"rove/internal/cluster/token"
)

func from(entries []Entry) Entries {
	return func(yield func(Entry) error) error {
		for _, e := range entries {
			if err := yield(e); err != nil {
				return err
			}
		}
		return nil
	}
}

func sample(t testing.TB, compressed bool, size int) (file []byte, secret string, entries []Entry) {
	t.Helper()
	random := rand.NewChaCha8([32]byte{})
	for i := range 20 {
		e := Entry{Key: fmt.Sprint("/registry/", i), Value: make([]byte, i*size), Expires: i%3 == 0}
		_, _ = random.Read(e.Value)
		entries = append(entries, e)
	}
	var out bytes.Buffer
	record := clustertest.New(t).Record
	if err := Write(&out, Header{Compressed: compressed, Revision: 7}, Manifest{Record: record}, from(entries)); err != nil {
		t.Fatal(err)
	}
	return out.Bytes(), record.ServerSecret, entries
}

func readAll(file []byte, secret string) (entries []Entry, err error) {
	r, err := Open(bytes.NewReader(file), secret)
	if err == nil {
		err = r.Entries(func(e Entry) error { entries = append(entries, e); return nil })
	}
	return entries, err
}

func TestOnlyAWholeArchiveReads(t *testing.T) {
	for _, compressed := range []bool{false, true} {
		file, secret, want := sample(t, compressed, 1000)
		if got, err := readAll(file, secret); err != nil || !reflect.DeepEqual(got, want) || bytes.Contains(file, []byte("/registry/")) {
			t.Fatalf("got %d entries, %v", len(got), err)
		}
		if _, err := readAll(file, "another"); !strings.Contains(fmt.Sprint(err), token.Fingerprint(secret)) {
			t.Errorf("with another token: %v", err)
		}
		if _, err := readAll(append(slices.Clone(file), 0), secret); err == nil {
			t.Error("a byte more passes")
		}
		// Every byte of the headers, and then a sample up to the last.
		for at := len(file) - 1; at >= 0; at -= max(1, min(4099, at-400)) {
			altered := slices.Clone(file)
			altered[at] ^= 1
			if _, err := readAll(altered, secret); err == nil {
				t.Fatalf("a change in byte %d passes", at)
			}
			if _, err := readAll(file[:at], secret); err == nil {
				t.Fatalf("a cut at byte %d passes", at)
			}
		}
	}
}

func TestBatchesAreBounded(t *testing.T) {
	var sizes []int
	entries := append(slices.Repeat([]Entry{{Key: "a"}}, 150), slices.Repeat([]Entry{{Value: make([]byte, 1<<20)}}, 2)...)
	err := from(entries).InBatches(func(batch []Entry) error { sizes = append(sizes, len(batch)); return nil })
	if err != nil || !slices.Equal(sizes, []int{100, 50, 1, 1}) {
		t.Errorf("got %v, %v", sizes, err)
	}
}

func FuzzOpen(f *testing.F) {
	file, secret, want := sample(f, true, 1)
	f.Add(file)
	f.Fuzz(func(t *testing.T, file []byte) {
		if got, err := readAll(file, secret); err == nil && !reflect.DeepEqual(got, want) {
			t.Fatal("something else passes")
		}
	})
}
