package portmux

import (
	"bytes"
	"crypto/tls"
	"net"
	"slices"
	"testing"
	"testing/iotest"
)

func clientHello() []byte {
	near, far := net.Pipe()
	defer near.Close()
	go tls.Client(far, &tls.Config{ServerName: "api.example", NextProtos: []string{"rove-link"}}).Handshake() //nolint:errcheck // it is cut off
	_, raw := Peek(near)
	return raw
}

func TestPeek(t *testing.T) {
	raw := clientHello()
	hello, consumed := Peek(iotest.OneByteReader(bytes.NewReader(raw)))
	if hello.ServerName != "api.example" || !slices.Equal(hello.Protocols, []string{"rove-link"}) || !bytes.Equal(consumed, raw) {
		t.Fatalf("got %+v", hello)
	}
}

func FuzzPeek(f *testing.F) {
	raw := clientHello()
	f.Add(raw)
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	f.Fuzz(func(t *testing.T, input []byte) {
		r := bytes.NewReader(input)
		if _, consumed := Peek(r); len(consumed) > MaxConsumed || !bytes.Equal(consumed, input[:len(input)-r.Len()]) {
			t.Fatal("what was read is not what would be handed on")
		}
	})
}
