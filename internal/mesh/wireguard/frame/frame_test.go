package frame

import (
	"bytes"
	"encoding/hex"
	"reflect"
	"testing"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"
)

// Nodes of every release exchange these.
func TestFormat(t *testing.T) {
	f := Frame{Flags: HoldsProbe | CrossedTCP, To: TagOf("a"), From: TagOf("b"), Body: []byte("hi")}
	if got := hex.EncodeToString(f.Append(nil)); got != "72050002"+"ca978112ca1bbdca"+"3e23e8160039594a"+"6869" {
		t.Errorf("got %s", got)
	}
}

func FuzzFrames(f *testing.F) {
	one := Frame{Body: []byte("body")}.Append(nil)
	f.Add(append(one, one...))
	f.Add(one[:len(one)-1])
	f.Add(Frame{Body: make([]byte, MaxSize)}.Append(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		cut, rest, ok := Cut(data)
		stream := bytes.NewReader(data)
		read, err := Read(stream, new([MaxSize]byte))
		if ok != (err == nil) {
			t.Fatalf("a datagram is a frame: %t, but a stream: %v", ok, err)
		}
		if ok && (!reflect.DeepEqual(cut, read) || stream.Len() != len(rest) || !bytes.Equal(append(cut.Append(nil), rest...), data)) {
			t.Fatalf("got %v and %v", cut, read)
		}
		if _, opened := new(Secret).Open(cut); opened {
			t.Fatal("it opened with no key")
		}
	})
}

func TestOnlyThePeerOpensAProbe(t *testing.T) {
	a, b, c := wgtypes.Key{1: 1}, wgtypes.Key{1: 2}, wgtypes.Key{1: 3}
	probe := Probe{From: TagOf("a"), Trial: 7}
	sealed := SecretOf(a, b.PublicKey()).Seal(probe, TagOf("b"))
	if got, ok := SecretOf(b, a.PublicKey()).Open(sealed); !ok || !reflect.DeepEqual(got, probe) {
		t.Errorf("the peer got %v, %t", got, ok)
	}
	if _, ok := SecretOf(c, a.PublicKey()).Open(sealed); ok {
		t.Error("another member opened it")
	}
	sealed.To, sealed.From = sealed.From, sealed.To
	if _, ok := SecretOf(a, b.PublicKey()).Open(sealed); ok {
		t.Error("its sender took it for the peer's")
	}
}
