package archive

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"rove/internal/cluster/clustertest"
)

// withVolumes has a volume of this size, an empty one, and one that failed half-way.
func withVolumes(t testing.TB, compressed bool, size int) (file []byte, secret string, want map[string]string) {
	t.Helper()
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	saving := func(missing string, parts ...[]byte) func(io.Writer) Outcome {
		return func(files io.Writer) Outcome {
			for _, part := range parts {
				_, _ = files.Write(part)
			}
			return Outcome{Missing: missing}
		}
	}
	var out bytes.Buffer
	record := clustertest.New(t).Record
	err := WriteWithVolumes(&out, Header{Compressed: compressed}, Manifest{Record: record}, from([]Entry{{Key: "/a"}}), func(add func(Volume, func(io.Writer) Outcome) error) error {
		return errors.Join(
			add(Volume{Name: "whole"}, saving("", data[:size/2], nil, data[size/2:])),
			add(Volume{Name: "empty"}, saving("")),
			add(Volume{Name: "failed"}, saving(" and off", []byte("half"))),
		)
	})
	if err != nil {
		t.Fatal(err)
	}
	return out.Bytes(), record.ServerSecret, map[string]string{"whole": string(data), "empty": "", "failed": "half and off"}
}

// readVolumes returns each volume's files, followed by why it is missing.
func readVolumes(file []byte, secret string) (map[string]string, error) {
	r, err := Open(bytes.NewReader(file), secret)
	if err != nil {
		return nil, err
	}
	if err := r.Entries(func(Entry) error { return nil }); err != nil {
		return nil, err
	}
	got := map[string]string{}
	outcomes, err := r.Volumes(func(v Volume, files io.Reader) error {
		data, err := io.ReadAll(files)
		got[v.Name] = string(data)
		return err
	})
	for name, outcome := range outcomes {
		got[name] += outcome.Missing
	}
	return got, err
}

func TestOnlyWholeVolumesRead(t *testing.T) {
	for _, compressed := range []bool{false, true} {
		file, secret, want := withVolumes(t, compressed, 300<<10)
		if got, err := readVolumes(file, secret); err != nil || !maps.Equal(got, want) || bytes.Contains(file, []byte(want["whole"][:16])) {
			t.Fatalf("got %d volumes, %v", len(got), err)
		}
		altered := bytes.Clone(file)
		altered[len(file)/2] ^= 1
		for i, bad := range [][]byte{file[:len(file)-1], file[:len(file)/2], append(bytes.Clone(file), 0), altered} {
			if _, err := readVolumes(bad, secret); !strings.Contains(fmt.Sprint(err), "cut short or altered") {
				t.Errorf("damage %d gives %v", i, err)
			}
		}
	}
}

func TestOnlyVolumesNeedTheNewFormat(t *testing.T) {
	plain, _, _ := sample(t, true, 1)
	full, _, _ := withVolumes(t, true, 2)
	for want, file := range map[int][]byte{1: plain, 2: full} {
		if h, err := ReadHeader(bytes.NewReader(file)); err != nil || h.Format != want || h.HasVolumes() != (want == 2) {
			t.Errorf("got format %d, %v; want %d", h.Format, err, want)
		}
	}
	if _, err := ReadHeader(strings.NewReader(magic + `{"format":3}` + "\n")); !strings.Contains(fmt.Sprint(err), "use the newer rove") {
		t.Errorf("a later format gives %v", err)
	}
}

func TestAFailedWriteHasNoProperEnd(t *testing.T) {
	var out bytes.Buffer
	record := clustertest.New(t).Record
	err := WriteWithVolumes(&out, Header{}, Manifest{Record: record}, from(nil), func(func(Volume, func(io.Writer) Outcome) error) error { return io.ErrClosedPipe })
	if _, readErr := readVolumes(out.Bytes(), record.ServerSecret); !errors.Is(err, io.ErrClosedPipe) || readErr == nil {
		t.Errorf("got %v, and then %v", err, readErr)
	}
}

func TestEveryFixtureReads(t *testing.T) {
	for name, volumes := range map[string]int{"format1/snapshot": 0, "snapshot-format2": 1} {
		file, err := os.ReadFile("../../../test/e2e/testdata/" + name)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := readVolumes(file, "a token for the fixtures only"); err != nil || len(got) != volumes {
			t.Errorf("%s has %d volumes, %v", name, len(got), err)
		}
	}
}

// FuzzVolumes starts within the encryption, which a fuzzer could never get through.
func FuzzVolumes(f *testing.F) {
	file, secret, _ := withVolumes(f, false, 10)
	r, err := Open(bytes.NewReader(file), secret)
	if err != nil {
		f.Fatal(err)
	}
	frames, err := io.ReadAll(r.frames)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(frames)
	f.Fuzz(func(t *testing.T, frames []byte) {
		reads := func(frames []byte) bool {
			r := Reader{Header: Header{Format: formatVolumes}, frames: bytes.NewReader(frames)}
			if r.Entries(func(Entry) error { return nil }) != nil {
				return false
			}
			_, err := r.Volumes(func(Volume, io.Reader) error { return nil })
			return err == nil
		}
		if reads(frames) && (reads(frames[:len(frames)-1]) || reads(append(bytes.Clone(frames), 0))) {
			t.Fatal("it reads with a byte more or less too")
		}
	})
}
