package beacon

import (
	"crypto/sha256"
	"encoding/binary"
	"time"

	"rove/internal/cluster/token"
)

// An echo tries a path to a member's beacon port with a packet of any size, and learns what time it is there.
// The answer is never the larger packet, and only members can ask.

// MinEcho is the size of an answer.
const MinEcho = 2*sha256.Size + 8

var (
	asking    = []byte("echo v1")
	answering = []byte("echo answer v1")
)

// Echo returns a question. Its filling, which should be random, sets its size.
func Echo(key token.Key, filling []byte) []byte {
	return append(key.Prove(asking, filling), filling...)
}

// AnswerEcho returns the answer, if packet is a question.
func AnswerEcho(packet []byte, key token.Key, now time.Time) ([]byte, bool) {
	if len(packet) < MinEcho || !key.Proved(packet[:sha256.Size], asking, packet[sha256.Size:]) {
		return nil, false
	}
	body := binary.BigEndian.AppendUint64(append([]byte{}, packet[:sha256.Size]...), uint64(now.UnixMilli()))
	return append(key.Prove(answering, body), body...), true
}

// Echoed returns the time in packet, if that is the answer to question.
func Echoed(packet, question []byte, key token.Key) (time.Time, bool) {
	if len(packet) != MinEcho || !key.Proved(packet[:sha256.Size], answering, append(question[:sha256.Size:sha256.Size], packet[2*sha256.Size:]...)) {
		return time.Time{}, false
	}
	return time.UnixMilli(int64(binary.BigEndian.Uint64(packet[2*sha256.Size:]))), true
}
