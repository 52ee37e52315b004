// Package clock tells the date, which a test may falsify without touching the machine's.
package clock

import (
	"os"
	"strings"
	"time"
)

// Variable names a file with a duration to add. It is read each time, so that the clock can be corrected.
const Variable = "ROVE_TEST_CLOCK"

// Earliest is before any day on which this code can run. A board with no battery starts in 1970.
var Earliest = time.Date(2026, time.December, 1, 0, 0, 0, 0, time.UTC)

// Now is for dates that are stored or sent. Lengths of time are measured with package time.
func Now() time.Time {
	var offset time.Duration
	if path := os.Getenv(Variable); path != "" {
		text, _ := os.ReadFile(path)
		offset, _ = time.ParseDuration(strings.TrimSpace(string(text)))
	}
	return time.Now().Round(0).Add(offset)
}

// Plausible is Now, or Earliest if that is later. What is issued by it outlasts the clock's correction.
func Plausible() time.Time {
	if now := Now(); now.After(Earliest) {
		return now
	}
	return Earliest
}
