package cluster

import (
	"fmt"
	"testing"
)

func TestImagesStayBounded(t *testing.T) {
	var all Images
	for n := range MaxImages {
		all, _ = all.With(Image{Name: "app", Root: Blob{Digest: Digest(fmt.Sprint(n))}}, Image{Name: fmt.Sprint("other", n%(MaxImages-1))})
	}
	if _, err := all.With(Image{Name: "one more"}); err == nil || len(all.Current) != MaxImages || len(all.Former) > MaxFormerImages {
		t.Errorf("%d are current and %d former: %v", len(all.Current), len(all.Former), err)
	}
	last := Digest(fmt.Sprint(MaxImages - 1))
	if all.Deleted("app", last) || !all.Without("app").Deleted("app", last) || all.Without("app").Deleted("app", "a later one") {
		t.Error("a copy counts as deleted that was not, or the reverse")
	}
}

func TestTheEmbeddedRegistryIsOffUnlessStated(t *testing.T) {
	stated := func(off bool) Addons { return Addons{Off: map[Addon]bool{EmbeddedRegistry: off}} }
	none := Addons{}
	on := none.With(stated(false))
	if none.On(EmbeddedRegistry) || none.With(stated(true)).Revision != 0 || !on.With(none).On(EmbeddedRegistry) || on.With(stated(true)).On(EmbeddedRegistry) {
		t.Errorf("switched on, the add-ons are %+v", on)
	}
}
