// Package console tells the person who started rove what it has done, and what it is waiting for.
package console

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"rove/internal/base/health"
)

const (
	// patience is how long a condition must stand to be worth a line: most pass in the course of a start.
	patience = 5 * time.Second
	// reword is the least time between two lines about one condition.
	reword = 20 * time.Second
)

// Console writes lines for a person.
type Console struct {
	mu    sync.Mutex
	out   io.Writer
	shown map[topic]showing
}

type topic struct {
	code    health.Code
	subject string
}

type showing struct {
	message     string
	since, last time.Time
}

// New returns a console.
func New(out io.Writer) *Console { return &Console{out: out, shown: map[topic]showing{}} }

// Say writes a plain line.
func (c *Console) Say(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	fmt.Fprintf(c.out, format+"\n", args...)
}

// Done reports a step.
func (c *Console) Done(format string, args ...any) { c.Say(" ✓ "+format, args...) }

// Warn reports something that works, but may not be what was meant.
func (c *Console) Warn(format string, args ...any) { c.Say(" ! "+format, args...) }

// Show is given all conditions, as often as the caller likes, and writes what is news.
func (c *Console) Show(now time.Time, conditions []health.Condition) {
	c.mu.Lock()
	defer c.mu.Unlock()
	standing := map[topic]showing{}
	for _, condition := range health.Causes(conditions) {
		t := topic{condition.Code, condition.Subject}
		s, known := c.shown[t]
		if !known {
			s.since = now
		}
		due := now.Sub(s.since) >= patience || condition.Code == health.ComponentFailed
		if due && s.message != condition.Message && now.Sub(s.last) >= reword {
			fmt.Fprintln(c.out, Describe(condition))
			s.message = condition.Message
			s.last = now
		}
		standing[t] = s
	}
	for t, s := range c.shown {
		if s.message == "" {
			continue
		}
		if _, shown := standing[t]; !shown && !slices.ContainsFunc(conditions, func(c health.Condition) bool { return t == topic{c.Code, c.Subject} }) {
			fmt.Fprintln(c.out, " ✓ Resolved:", strings.TrimSpace(string(t.code)+" "+t.subject))
		} else if !shown {
			standing[t] = s // hidden behind its cause for now
		}
	}
	c.shown = standing
}

// Describe lays a condition out for a terminal.
func Describe(c health.Condition) string {
	text := " ! " + c.Message
	if c.Remedy != "" {
		text += "\n   → " + c.Remedy
	}
	return text
}
