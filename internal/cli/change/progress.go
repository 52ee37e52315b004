package change

import (
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"rove/internal/base/fault"
)

// progress writes lines on standard error, so that the result alone is on standard output.
type progress struct {
	out io.Writer

	mu    sync.Mutex
	shown map[string]line
}

type line struct {
	text string
	at   time.Time
}

func newProgress(cmd *cobra.Command) *progress {
	return &progress{out: cmd.ErrOrStderr(), shown: map[string]line{}}
}

func (p *progress) say(format string, args ...any) {
	fmt.Fprintln(p.out, time.Now().Format(time.TimeOnly), plain(fmt.Sprintf(format, args...)))
}

var amounts = regexp.MustCompile(`[\d.]+(%| [KMG]iB)`)

// state says how a subject is, if that is news. A mere count is repeated only now and then.
func (p *progress) state(subject, format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	text, last := fmt.Sprintf(format, args...), p.shown[subject]
	onlyCount := amounts.ReplaceAllString(text, "") == amounts.ReplaceAllString(last.text, "")
	if text == last.text || onlyCount && time.Since(last.at) < 5*time.Second {
		return
	}
	p.shown[subject] = line{text, time.Now()}
	p.say("%s", text)
}

// counting returns a reader that shows how far it has come. size is zero if it is not known.
func (p *progress) counting(doing string, from io.Reader, size int64) io.Reader {
	return &countingReader{p: p, doing: doing, from: from, size: size}
}

type countingReader struct {
	p          *progress
	doing      string
	from       io.Reader
	size, read int64
	shown      time.Time
}

func (r *countingReader) Read(into []byte) (int, error) {
	n, err := r.from.Read(into)
	r.read += int64(n)
	if r.shown.IsZero() {
		r.p.say("%s", r.doing)
		r.shown = time.Now()
	}
	if time.Since(r.shown) < time.Second {
		return n, err
	}
	r.shown = time.Now()
	if r.size > 0 {
		r.p.state(r.doing, "%s: %d%% of %s", r.doing, 100*r.read/r.size, amount(r.size))
	} else {
		r.p.state(r.doing, "%s: %s", r.doing, amount(r.read))
	}
	return n, err
}

func amount(size int64) string {
	if size >= 1<<30 {
		return fmt.Sprintf("%.1f GiB", float64(size)/(1<<30))
	}
	return fmt.Sprintf("%.1f MiB", float64(size)/(1<<20))
}

// plain makes one harmless line of what another node has said.
func plain(text string) string {
	if cause, remedy := fault.Split(text); remedy != "" {
		text = cause + "; " + remedy
	}
	return strings.Map(func(c rune) rune {
		if unicode.IsPrint(c) {
			return c
		}
		return ' '
	}, text)
}
