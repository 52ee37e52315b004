package console

import (
	"fmt"
	"os"
	"syscall"
)

// IsJournal reports whether systemd's journal reads the file. Its variable alone may have been inherited.
func IsJournal(file *os.File) bool {
	info, err := file.Stat()
	if err != nil {
		return false
	}
	stat := info.Sys().(*syscall.Stat_t)
	return os.Getenv("JOURNAL_STREAM") == fmt.Sprintf("%d:%d", stat.Dev, stat.Ino)
}
