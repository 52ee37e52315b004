// Package health keeps the list of what is wrong with a node, or what it is waiting for.
package health

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"rove/internal/base/observe"
)

// Condition is one thing that is wrong.
type Condition struct {
	Code Code `json:"code"`
	// Subject tells conditions of one code apart: a peer, a component, a file.
	Subject string    `json:"subject,omitempty"`
	Message string    `json:"message"`
	Remedy  string    `json:"remedy,omitempty"`
	Blocks  bool      `json:"blocks"`
	Since   time.Time `json:"since"`
}

type key struct {
	code    Code
	subject string
}

// Board holds a node's standing conditions. The zero value is ready for use.
type Board struct {
	observe.Signal
	mu       sync.Mutex
	standing map[key]Condition
}

// Raise puts a condition up, or rewords it.
func (b *Board) Raise(code Code, subject, message string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.raise(code, subject, message)
}

func (b *Board) raise(code Code, subject, message string) {
	c, stands := b.standing[key{code, subject}]
	if stands && c.Message == message {
		return
	}
	if !stands {
		c = New(code, subject, message)
	}
	c.Message = message
	if b.standing == nil {
		b.standing = map[key]Condition{}
	}
	b.standing[key{code, subject}] = c
	b.Notify()
}

// Clear takes a condition down.
func (b *Board) Clear(code Code, subject string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, stands := b.standing[key{code, subject}]; stands {
		delete(b.standing, key{code, subject})
		b.Notify()
	}
}

// Replace makes messages, by subject, the only conditions of this code.
func (b *Board) Replace(code Code, messages map[string]string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for k := range b.standing {
		if _, keep := messages[k.subject]; k.code == code && !keep {
			delete(b.standing, k)
			b.Notify()
		}
	}
	for subject, message := range messages {
		b.raise(code, subject, message)
	}
}

// Reporter returns a function that raises the condition for an error and clears it for nil.
func (b *Board) Reporter(code Code, subject string) func(error) {
	return func(err error) {
		if err == nil {
			b.Clear(code, subject)
			return
		}
		b.Raise(code, subject, err.Error())
	}
}

// Conditions returns all that stand, symptoms included.
func (b *Board) Conditions() []Condition {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.SortedFunc(maps.Values(b.standing), func(x, y Condition) int {
		return cmp.Or(cmp.Compare(x.Code, y.Code), cmp.Compare(x.Subject, y.Subject))
	})
}

// New returns a condition as the catalogue describes it.
func New(code Code, subject, message string) Condition {
	k := catalogue[code]
	return Condition{Code: code, Subject: subject, Message: message, Remedy: k.remedy, Blocks: k.blocks, Since: time.Now()}
}

// Causes leaves out the conditions that another in the list explains.
func Causes(all []Condition) []Condition {
	causes := []Condition{}
	for _, c := range all {
		explains := func(other Condition) bool { return slices.Contains(catalogue[c.Code].causes, other.Code) }
		if !slices.ContainsFunc(all, explains) {
			causes = append(causes, c)
		}
	}
	return causes
}

// Ready reports whether none of the conditions keeps the node from running pods.
func Ready(all []Condition) bool {
	return !slices.ContainsFunc(all, func(c Condition) bool { return c.Blocks })
}
