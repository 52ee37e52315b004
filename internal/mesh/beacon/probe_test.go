package beacon

import "testing"

func TestClaimedPort(t *testing.T) {
	server, _ := Beacon{From: "s", Port: 7443}.Seal([]byte("unknown key"))
	agent, _ := Beacon{From: "a"}.Seal([]byte("unknown key"))
	for _, row := range []struct {
		packet []byte
		port   uint16
		says   bool
	}{{AnswerProbe(443), 443, true}, {server, 7443, true}, {agent, 0, true}, {Probe(), 0, false}, {nil, 0, false}} {
		if port, says := ClaimedPort(row.packet); port != row.port || says != row.says {
			t.Errorf("%q: got %d, %t", row.packet, port, says)
		}
	}
	if answer := AnswerProbe(0); len(answer) > len(Probe()) || IsProbe(answer) {
		t.Errorf("the answer %q could be used to multiply traffic", answer)
	}
}

func FuzzClaimedPort(f *testing.F) {
	f.Add(AnswerProbe(6443))
	f.Add(Probe())
	f.Fuzz(func(t *testing.T, packet []byte) {
		if port, says := ClaimedPort(packet); !says && port != 0 || says && IsProbe(packet) {
			t.Errorf("got %d, %t", port, says)
		}
	})
}
