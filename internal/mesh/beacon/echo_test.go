package beacon

import (
	"testing"
	"time"

	"rove/internal/cluster/token"
)

func TestEcho(t *testing.T) {
	key, now := token.Key("ours"), time.UnixMilli(1_800_000_000_000)
	question := Echo(key, make([]byte, 1000))
	answer, asked := AnswerEcho(question, key, now)
	if there, ok := Echoed(answer, question, key); !asked || !ok || !there.Equal(now) {
		t.Errorf("got %v, %t, %t", there, asked, ok)
	}
	if _, ok := Echoed(answer, Echo(key, make([]byte, 999)), key); ok {
		t.Error("it answers another question too")
	}
	for name, packet := range map[string][]byte{
		"another cluster's question":         Echo(token.Key("theirs"), make([]byte, 1000)),
		"a question smaller than its answer": Echo(key, []byte{1}),
		"an answer":                          answer,
	} {
		if _, asked := AnswerEcho(packet, key, now); asked {
			t.Errorf("%s is answered", name)
		}
	}
}
