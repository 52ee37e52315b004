package pki

import (
	"testing"
	"time"
)

func TestJudge(t *testing.T) {
	ca, _ := NewCA("ours")
	other, _ := NewCA("theirs")
	key, _ := NewKey()
	otherKey, _ := NewKey()
	now, leaf := time.Now(), Leaf{Name: "n", Hosts: []string{"n", "10.1.0.5", "n"}}
	certificate, err := ca.Issue(leaf, &key.PublicKey, now)
	if err != nil {
		t.Fatal(err)
	}
	bundle := []byte(string(certificate) + string(EncodeKey(key)))
	const day = 24 * time.Hour
	for name, row := range map[string]struct{ got, want Standing }{
		"as issued":    {leaf.Judge(bundle, ca.Certificate, now), Current},
		"in 1970":      {leaf.Judge(bundle, ca.Certificate, time.Unix(5, 0)), Current},
		"after a move": {Leaf{Name: "n", Hosts: []string{"n", "10.1.0.6"}}.Judge(bundle, ca.Certificate, now), Outdated},
		"near its end": {leaf.Judge(bundle, ca.Certificate, now.Add(300*day)), Outdated},
		"expired":      {leaf.Judge(bundle, ca.Certificate, now.Add(400*day)), Unusable},
		"another CA":   {leaf.Judge(bundle, other.Certificate, now), Unusable},
		"another key":  {leaf.Judge(append(certificate, EncodeKey(otherKey)...), ca.Certificate, now), Unusable},
		"cut":          {leaf.Judge(bundle[:200], ca.Certificate, now), Unusable},
	} {
		if row.got != row.want {
			t.Errorf("%s: got %d, want %d", name, row.got, row.want)
		}
	}
}
