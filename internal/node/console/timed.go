package console

import (
	"bytes"
	"io"
	"time"
)

// Timed returns a writer that begins each message with the time, as the journal would.
func Timed(out io.Writer) io.Writer { return timed{out} }

type timed struct{ out io.Writer }

func (t timed) Write(message []byte) (int, error) {
	if bytes.HasPrefix(message, []byte("\n")) {
		return t.out.Write(message) // a paragraph of advice
	}
	margin := []byte(time.Now().Format(time.Stamp) + " ")
	var text []byte
	for line := range bytes.Lines(message) {
		text = append(append(text, margin...), line...)
		margin = bytes.Repeat([]byte(" "), len(margin))
	}
	_, err := t.out.Write(text)
	return len(message), err
}
