package snapshots

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"rove/internal/store/archive"
	"rove/internal/store/volumes"
)

func TestSavedIsAPlainListWithoutVolumes(t *testing.T) {
	plain := Saved{Locations: []string{"/here"}}
	full := Saved{Locations: plain.Locations, Volumes: volumes.Inventory{{Volume: archive.Volume{Name: "pv"}}}}
	for start, want := range map[string]Saved{`["/here"]`: plain, `{"locations":`: full} {
		text, err := json.Marshal(want)
		if err != nil || !strings.HasPrefix(string(text), start) {
			t.Fatalf("got %s, %v", text, err)
		}
		var got Saved
		if err := json.Unmarshal(text, &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s reads as %+v, %v", text, got, err)
		}
	}
}

func TestIncompleteNamesEachVolume(t *testing.T) {
	held := volumes.Item{Volume: archive.Volume{Claim: "shop/held"}}
	lacking := volumes.Item{Volume: archive.Volume{Claim: "shop/data"}, Outcome: archive.Outcome{Missing: "it is off"}}
	if err := (Saved{Volumes: volumes.Inventory{held}}).Incomplete(); err != nil {
		t.Error(err)
	}
	if err := (Saved{Volumes: volumes.Inventory{held, lacking}}).Incomplete(); !strings.Contains(fmt.Sprint(err), "1 of 2 volumes: shop/data (it is off)") {
		t.Errorf("got %v", err)
	}
}
