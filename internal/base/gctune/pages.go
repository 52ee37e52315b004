package gctune

import (
	"debug/elf"
	"os"

	"golang.org/x/sys/unix"
)

// span is a range of addresses.
type span struct{ from, to uintptr }

// UnmapProgram gives back the pages of the program's file, most of which only a start touches. The kernel maps those
// that are still used again, from its cache.
func UnmapProgram() {
	file, err := elf.Open("/proc/self/exe")
	if err != nil {
		return // which only costs memory
	}
	defer file.Close()
	for _, s := range unchanging(file, uintptr(os.Getpagesize())) {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, s.from, s.to-s.from, unix.MADV_DONTNEED)
	}
}

// unchanging returns the whole pages that are sure to be as in the file. A position-independent program has none at a known address.
func unchanging(file *elf.File, page uintptr) (spans []span) {
	if file.Type != elf.ET_EXEC {
		return nil
	}
	for _, segment := range file.Progs {
		if segment.Type != elf.PT_LOAD || segment.Flags&elf.PF_W != 0 {
			continue
		}
		s := span{from: (uintptr(segment.Vaddr) + page - 1) / page * page, to: uintptr(segment.Vaddr+segment.Filesz) / page * page}
		if s.from < s.to {
			spans = append(spans, s)
		}
	}
	return spans
}
