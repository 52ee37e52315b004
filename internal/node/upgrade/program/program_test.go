package program

import (
	"bytes"
	"compress/gzip"
	"debug/elf"
	"encoding/binary"
	"os"
	"runtime"
	"strings"
	"testing"
)

func gzipped(plain []byte) []byte {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = w.Write(plain)
	_ = w.Close()
	return packed.Bytes()
}

func TestARealProgram(t *testing.T) {
	plain, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		t.Fatal(err)
	}
	packed := gzipped(plain)
	a, plainErr := Inspect(bytes.NewReader(plain))
	b, packedErr := Inspect(bytes.NewReader(packed))
	if plainErr != nil || packedErr != nil || a.Arch != runtime.GOARCH || a.Packed != a.Program || b.Program != a.Program || b.Packed.Size != int64(len(packed)) {
		t.Errorf("plain: %+v, %v; gzipped: %+v, %v", a, plainErr, b, packedErr)
	}
	flipped := bytes.Clone(packed)
	flipped[len(flipped)/2]++
	for name, file := range map[string][]byte{
		"half": plain[:len(plain)/2], "all but a byte": plain[:len(plain)-1], "half, and then gzipped": gzipped(plain[:len(plain)/2]),
		"half of the gzip": packed[:len(packed)/2], "a gzip without its end": packed[:len(packed)-1], "a flipped bit": flipped,
	} {
		if _, err := Inspect(bytes.NewReader(file)); err == nil || !strings.Contains(err.Error(), "cut short") {
			t.Errorf("%s: %v", name, err)
		}
	}
	for _, text := range []string{"", "<html>not found</html>", "#!/bin/sh\n" + strings.Repeat("true\n", 100)} {
		if _, err := Inspect(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), "no program") {
			t.Errorf("%.20q: %v", text, err)
		}
	}
}

func FuzzInspect(f *testing.F) {
	header := elf.Header64{Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1}, Machine: uint16(elf.EM_AARCH64), Phoff: 64, Phnum: 1}
	seed, _ := binary.Append(nil, binary.LittleEndian, header)
	seed, _ = binary.Append(seed, binary.LittleEndian, elf.Prog64{Filesz: 120})
	f.Add(seed)
	f.Add(gzipped(seed))
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := Inspect(bytes.NewReader(data))
		if err == nil && (file.Arch == "" || file.Packed.Size != int64(len(data)) || !file.Program.Digest.Valid()) {
			t.Errorf("%d bytes pass as %+v", len(data), file)
		}
	})
}
