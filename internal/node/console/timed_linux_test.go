package console

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestMessagesBeginWithTheTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var text strings.Builder
		c := New(Timed(&text))
		c.Warn("it is down\n   → start it")
		c.Say("\nNext:\n  rove status")
		want := time.Now().Format(time.Stamp) + "  ! it is down\n                   → start it\n\nNext:\n  rove status\n"
		if text.String() != want {
			t.Errorf("got:\n%s", &text)
		}
	})
}

func TestOnlyTheJournalsOwnStreamCounts(t *testing.T) {
	var stat syscall.Stat_t
	if err := syscall.Fstat(1, &stat); err != nil {
		t.Fatal(err)
	}
	for inode, want := range map[uint64]bool{stat.Ino: true, stat.Ino + 1: false} {
		t.Setenv("JOURNAL_STREAM", fmt.Sprintf("%d:%d", stat.Dev, inode))
		if IsJournal(os.Stdout) != want {
			t.Errorf("inode %d: want %t", inode, want)
		}
	}
}
