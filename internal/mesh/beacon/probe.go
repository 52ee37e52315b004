package beacon

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
)

// A probe asks whether a server is here, for a node that has no cluster's key yet. Anyone may ask, so the answer holds
// only a TCP port, and is no larger than the question.

const (
	probe       = "rove server?\x00\x00"
	probeAnswer = "rove server!"
)

// Probe returns the question.
func Probe() []byte { return []byte(probe) }

// IsProbe reports whether packet is the question.
func IsProbe(packet []byte) bool { return string(packet) == probe }

// AnswerProbe returns the answer of a server that listens on this port.
func AnswerProbe(port uint16) []byte { return binary.BigEndian.AppendUint16([]byte(probeAnswer), port) }

// ClaimedPort returns the port that the sender of an answer, or of any cluster's beacon, says that it serves on. That is
// zero for an agent. Nothing vouches for it.
func ClaimedPort(packet []byte) (port uint16, says bool) {
	if rest, isAnswer := bytes.CutPrefix(packet, []byte(probeAnswer)); isAnswer && len(rest) == 2 {
		return binary.BigEndian.Uint16(rest), true
	}
	var b Beacon
	if len(packet) < sha256.Size || len(packet) > MaxSize || json.Unmarshal(packet[sha256.Size:], &b) != nil {
		return 0, false
	}
	return b.Port, true
}
