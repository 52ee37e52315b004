package report

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

var midnight = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

func at(second int) time.Time { return midnight.Add(time.Duration(second) * time.Second) }

func tell(events []Event) string {
	var lines []string
	for _, e := range events {
		lines = append(lines, fmt.Sprintf("%.0f %s %s", e.Time.Sub(midnight).Seconds(), e.Message, e.SeenBy))
	}
	return strings.Join(lines, "; ")
}

func TestWhatSeveralNodesSawIsToldOnce(t *testing.T) {
	event := func(second int, kind EventKind, message string) Event {
		return Event{Time: at(second), Kind: kind, Message: message}
	}
	got := tell(Merge(map[string][]Event{
		"s1": {event(2, Outage, "lost"), event(5, Outage, "back"), event(9, Outage, "lost"), event(20, Membership, "joined")},
		"s2": {event(1, Outage, "lost"), event(6, Outage, "back"), event(500, Outage, "lost"), event(900, Membership, "joined")},
	}))
	if want := "1 lost [s1 s2]; 5 back [s1 s2]; 9 lost [s1]; 20 joined [s1 s2]; 500 lost [s2]"; got != want {
		t.Errorf("got %s", got)
	}

	got = tell(Merge(map[string][]Event{
		"s1": {event(1, Outage, "lost"), event(4, Outage, "back"), event(9, Outage, "lost")},
		"s2": {event(8, Outage, "lost")},
	}))
	if want := "1 lost [s1]; 4 back [s1]; 8 lost [s1 s2]"; got != want {
		t.Errorf("an outage is taken for an earlier one that has ended: %s", got)
	}
}

func TestAWrongClockDoesNotSpoilTheOrder(t *testing.T) {
	for ahead, want := range map[int]string{0: "10 a []; 10 b []; 20 c []", 3600: "11 a []; 11 b []; 21 c []", -90: "9 a []; 9 b []; 19 c []"} {
		e := Events{Now: at(100 + ahead), Events: []Event{
			{Time: at(10 + ahead), Message: "a"}, {Time: time.Unix(7, 0), Message: "b"}, {Time: at(20 + ahead), Message: "c"},
		}}
		if got := tell(e.AsOf(at(99), at(101))); got != want {
			t.Errorf("%d s ahead: got %s", ahead, got)
		}
	}
}
