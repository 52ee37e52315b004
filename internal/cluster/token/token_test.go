package token

import (
	"errors"
	"strings"
	"testing"
)

var generated = Token{Pin: strings.Repeat("0123456789abcdef", 4), Secret: NewSecret()}

func TestEveryCutIsNoticed(t *testing.T) {
	text := generated.Format(ForAgent)
	for length := len("K10") + 8; length < len(text); length++ {
		// "rove" alone could be a secret that someone chose.
		if _, err := Parse(text[:length]); !errors.Is(err, ErrCut) && !strings.HasSuffix(text[:length], ":rove") {
			t.Errorf("%q: got %v", text[:length], err)
		}
	}
}

func TestProofIsBoundToItsParts(t *testing.T) {
	key := Derive("secret")
	proof := key.Prove([]byte("ab"), []byte("c"))
	if !key.Proved(proof, []byte("ab"), []byte("c")) || key.Proved(proof, []byte("a"), []byte("bc")) || Derive("other").Proved(proof, []byte("ab"), []byte("c")) {
		t.Error("a proof holds for other than its key and parts")
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"012345", "K10", "a:b::c", generated.Format(ForServer)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := Parse(text)
		if err != nil {
			return
		}
		if parsed.Secret == "" || !strings.HasSuffix(text, parsed.Secret) || parsed.Pin == "" && parsed.Secret != text {
			t.Fatalf("the secret of %q is %q", text, parsed.Secret)
		}
	})
}
