package wire

import (
	"bytes"
	"context"
	"errors"
	"net"
	"strings"
	"testing"
)

type pipe struct{ mux *Mux[string] }

func (p pipe) Open(ctx context.Context) (net.Conn, error) {
	near, far := net.Pipe()
	go p.mux.Serve(ctx, "caller", far)
	return near, nil
}

func TestCalls(t *testing.T) {
	const greet, absent Method[string, string] = "greet", "absent"
	p := pipe{&Mux[string]{}}
	Handle(p.mux, greet, func(_ context.Context, caller, word string) (string, error) {
		if word == "" {
			return "", errors.New("say something")
		}
		return word + ", " + caller, nil
	})
	if got, err := greet.Call(t.Context(), p, "hello"); err != nil || got != "hello, caller" {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := greet.Call(t.Context(), p, ""); err == nil || err.Error() != "say something" {
		t.Errorf("got %v", err)
	}
	if _, err := absent.Call(t.Context(), p, ""); err == nil || !strings.Contains(err.Error(), `does not answer "absent"`) {
		t.Errorf("got %v", err)
	}
}

func FuzzReceive(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x03\"a\"more"))
	f.Add([]byte("\xff\xff\xff\xff" + strings.Repeat("x", 100)))
	f.Fuzz(func(t *testing.T, input []byte) {
		const limit = 32
		r := bytes.NewReader(input)
		_, _ = Receive[string](r, limit)
		if read := len(input) - r.Len(); read > 4+limit {
			t.Fatalf("it read %d bytes", read)
		}
	})
}
