package upload

import (
	"bytes"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"testing/iotest"
)

// carry returns what the sender is told, and how the file ended for the receiver.
func carry(file io.Reader, take func(io.Reader) (int64, error)) (size int64, told, ended error) {
	near, far := net.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer far.Close()
		Receive(far, func(r io.Reader) (n int64, _ error) {
			n, ended = take(r)
			return n, ended
		})
	}()
	size, told = Send[int64](near, file)
	<-done
	return size, told, ended
}

func count(r io.Reader) (int64, error) { return io.Copy(io.Discard, r) }

func TestWholeFiles(t *testing.T) {
	for _, size := range []int{0, 1, chunk, 3*chunk + 1} {
		if got, told, _ := carry(iotest.DataErrReader(bytes.NewReader(make([]byte, size))), count); got != int64(size) || told != nil {
			t.Errorf("of %d bytes came %d: %v", size, got, told)
		}
	}
}

func TestAFileThatBreaksOffHasNoEnd(t *testing.T) {
	broken := errors.New("broken")
	_, told, ended := carry(io.MultiReader(strings.NewReader("some"), iotest.ErrReader(broken)), count)
	if !errors.Is(told, broken) || !errors.Is(ended, ErrCut) {
		t.Errorf("the sender has %v, and the receiver %v", told, ended)
	}
}

func TestAnEarlyRefusalReachesTheSender(t *testing.T) {
	_, told, _ := carry(bytes.NewReader(make([]byte, 20*chunk)), func(io.Reader) (int64, error) { return 0, errors.New("no room") })
	if told == nil || told.Error() != "no room" {
		t.Errorf("got %v", told)
	}
}

func FuzzReader(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x02ab\x00\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		file, err := io.ReadAll(&reader{from: bytes.NewReader(stream)})
		if err == nil && !bytes.Contains(stream, make([]byte, 4)) || len(file) > len(stream) {
			t.Errorf("%q gives %q, %v", stream, file, err)
		}
	})
}
