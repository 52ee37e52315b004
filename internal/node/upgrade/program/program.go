// Package program tells what a file of rove's is, without running it.
package program

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"rove/internal/cluster"
)

// File is a binary for one architecture.
type File struct {
	// Arch is Go's name for that.
	Arch string `json:"arch"`
	// Packed is the file as it was given, perhaps gzipped, and Program what runs.
	Packed  cluster.Blob `json:"packed"`
	Program cluster.Blob `json:"program"`
}

const (
	// headSize is enough for the tables of a Go program.
	headSize = 64 << 10
	// maxSize stops a file that unpacks without end.
	maxSize = 4 << 30
)

// Unpack returns the program in a file, which may be gzipped.
func Unpack(file io.Reader) (io.Reader, error) {
	buffered := bufio.NewReaderSize(file, headSize)
	if magic, _ := buffered.Peek(2); !bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		return io.LimitReader(buffered, maxSize), nil
	}
	plain, err := gzip.NewReader(buffered)
	return io.LimitReader(plain, maxSize), err
}

// Inspect reads a whole file, and returns why it is no whole program for Linux.
func Inspect(file io.Reader) (File, error) {
	packed, unpacked := cluster.NewDigester(), cluster.NewDigester()
	head, err := readThrough(io.TeeReader(file, packed), unpacked)
	if err != nil {
		return File{}, fmt.Errorf("it is cut short or damaged: %w", err)
	}
	arch, extent, err := describe(head)
	if err != nil {
		return File{}, err
	}
	if size := uint64(unpacked.Blob().Size); size < extent {
		return File{}, fmt.Errorf("it is cut short: it has %d of its %d bytes", size, extent)
	}
	return File{Arch: arch, Packed: packed.Blob(), Program: unpacked.Blob()}, nil
}

// readThrough writes the program to out, and returns its beginning.
func readThrough(file io.Reader, out io.Writer) ([]byte, error) {
	plain, err := Unpack(file)
	if err != nil {
		return nil, err
	}
	head, err := io.ReadAll(io.LimitReader(plain, headSize))
	if err != nil {
		return nil, err
	}
	_, err = io.Copy(out, io.MultiReader(bytes.NewReader(head), plain))
	return head, err
}

var architectures = map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64", elf.EM_RISCV: "riscv64"}

// describe returns a program's architecture, and the least size that its tables claim for it.
func describe(head []byte) (arch string, extent uint64, err error) {
	var header elf.Header64
	if _, err := binary.Decode(head, binary.LittleEndian, &header); err != nil || !bytes.HasPrefix(head, []byte(elf.ELFMAG)) {
		return "", 0, errors.New("it is no program for Linux, gzipped or plain")
	}
	if elf.Class(header.Ident[elf.EI_CLASS]) != elf.ELFCLASS64 || elf.Data(header.Ident[elf.EI_DATA]) != elf.ELFDATA2LSB {
		return "", 0, errors.New("it is for a kind of processor that rove does not run on")
	}
	extent = header.Shoff + uint64(header.Shnum)*uint64(header.Shentsize)
	for _, segment := range table[elf.Prog64](head, header.Phoff, header.Phnum) {
		extent = max(extent, segment.Off+segment.Filesz)
	}
	for _, section := range table[elf.Section64](head, header.Shoff, header.Shnum) {
		if elf.SectionType(section.Type) != elf.SHT_NOBITS {
			extent = max(extent, section.Off+section.Size)
		}
	}
	machine := elf.Machine(header.Machine)
	if arch, known := architectures[machine]; known {
		return arch, extent, nil
	}
	return strings.ToLower(strings.TrimPrefix(machine.String(), "EM_")), extent, nil
}

// table returns nothing if the table is not within head.
func table[Row elf.Prog64 | elf.Section64](head []byte, offset uint64, count uint16) []Row {
	if offset > uint64(len(head)) {
		return nil
	}
	rows := make([]Row, count)
	if _, err := binary.Decode(head[offset:], binary.LittleEndian, rows); err != nil {
		return nil
	}
	return rows
}
