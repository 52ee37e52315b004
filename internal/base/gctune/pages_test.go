package gctune

import (
	"debug/elf"
	"slices"
	"testing"
)

func TestOnlyWholePagesThatCannotBeWrittenAreGivenBack(t *testing.T) {
	segment := func(kind elf.ProgType, flags elf.ProgFlag, at, size uint64) *elf.Prog {
		return &elf.Prog{ProgHeader: elf.ProgHeader{Type: kind, Flags: flags, Vaddr: at, Filesz: size}}
	}
	file := &elf.File{Progs: []*elf.Prog{
		segment(elf.PT_LOAD, elf.PF_R|elf.PF_X, 0x1000, 0x2800),
		segment(elf.PT_LOAD, elf.PF_R, 0x4100, 0x2000),
		segment(elf.PT_LOAD, elf.PF_R, 0x7100, 0x100),
		segment(elf.PT_LOAD, elf.PF_R|elf.PF_W, 0x8000, 0x4000),
		segment(elf.PT_GNU_RELRO, elf.PF_R, 0x8000, 0x2000),
	}}
	file.Type = elf.ET_EXEC
	if got, want := unchanging(file, 0x1000), []span{{0x1000, 0x3000}, {0x5000, 0x6000}}; !slices.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
	file.Type = elf.ET_DYN
	if got := unchanging(file, 0x1000); got != nil {
		t.Errorf("got %x of a position-independent program", got)
	}
}

var written = []int{1, 2, 3}

func TestDataOutlastsUnmapping(t *testing.T) {
	written[0] = 7
	UnmapProgram()
	if written[0] != 7 {
		t.Errorf("got %v", written)
	}
}
