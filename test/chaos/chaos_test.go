package chaos

import (
	"errors"
	"fmt"
	"slices"
	"testing"
)

func TestDoctoredHistoriesFail(t *testing.T) {
	sound := []Op{
		{Began: 0, Ended: 1},
		{Write: true, Value: "a", Began: 2, Ended: 3},
		{Write: true, Value: "b", Outcome: Refused, Began: 2, Ended: 4},
		{Value: "a", Began: 5, Ended: 6},
		{Write: true, Value: "lost", Expected: "a", Outcome: Unknown, Began: 7, Ended: 8},
		{Write: true, Value: "late", Expected: "a", Outcome: Unknown, Began: 7, Ended: 8},
		{Value: "a", Began: 9, Ended: 10},
		{Value: "late", Began: 11, Ended: 12},
	}
	if err := Linearizable(sound); err != nil {
		t.Fatal(err)
	}
	for name, doctor := range map[string]func([]Op){
		"a stale read":            func(h []Op) { h[3].Value = "" },
		"two winners":             func(h []Op) { h[2].Outcome = Done },
		"a lost write":            func(h []Op) { h[4].Outcome = Done },
		"a refused write is read": func(h []Op) { h[7].Value = "b" },
		"a needless refusal":      func(h []Op) { h[4].Outcome = Refused },
	} {
		history := slices.Clone(sound)
		if doctor(history); Linearizable(history) == nil {
			t.Errorf("%s passes", name)
		}
	}
}

func TestWatcher(t *testing.T) {
	var w Watcher
	w.Event("a", 1)
	w.Event("c", 3)
	w.Listed(map[string]int64{"a": 1, "b": 2, "c": 3, "d": 4}, 5)
	if err := w.Gaps([]string{"a", "c", "d"}); err != nil {
		t.Error(err)
	}
	if w.Gaps([]string{"b"}) == nil {
		t.Error("a list excused a gap from before it")
	}
	if w.Event("e", 5); w.Gaps(nil) == nil {
		t.Error("an event out of order passes")
	}
}

func TestScheduleFollowsTheSeed(t *testing.T) {
	drawn := map[Kind]bool{}
	for _, f := range Draw(1, len(kinds)) {
		drawn[f.Kind] = true
	}
	if text := fmt.Sprint(Draw(1, 20)); len(drawn) != len(kinds) || text != fmt.Sprint(Draw(1, 30)[:20]) || text == fmt.Sprint(Draw(2, 20)) {
		t.Errorf("got %s", text)
	}
}

func TestNoServerGoesBehindNAT(t *testing.T) {
	atSite := map[string]bool{}
	for i, f := range Draw(1, 1000) {
		switch f.Kind {
		case Leave:
			atSite[f.Node] = true
		case Swap:
			atSite[f.Node], atSite[f.Other] = atSite[f.Other], atSite[f.Node]
		case Move, Upgrade:
			atSite[f.Node] = false
		case MoveAll, ColdStart:
			clear(atSite)
		default:
		}
		if atSite["s1"] || atSite["s2"] || atSite["s3"] {
			t.Fatalf("fault %d, %s, takes one there", i, f)
		}
	}
}

func TestAFalseReadyFails(t *testing.T) {
	passed := Sample{}
	admitted := Sample{API: errors.New("refused")}
	denied := Sample{DNS: errors.New("timeout"), Ready: true}
	honest := Samples{denied, denied, passed, denied, admitted, admitted, admitted, denied, denied}
	if err := honest.ReadyWasTrue(); err != nil {
		t.Error(err)
	}
	if got := len(honest.DNSFailures()); got != 5 {
		t.Errorf("got %d failures of DNS", got)
	}
	if append(honest, denied).ReadyWasTrue() == nil {
		t.Error("a node that goes on saying ready passes")
	}
}
