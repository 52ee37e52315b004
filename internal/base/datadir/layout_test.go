package datadir

import (
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

// A file that is not known for rove's is left behind by a reset.
func TestEveryFileOfTheServersIsKnownForRoves(t *testing.T) {
	dir := reflect.ValueOf(Dir("/data"))
	checked := 0
	for _, method := range dir.Methods() {
		get, isPath := method.Interface().(func() string)
		if !isPath || filepath.Dir(get()) != "/data/server" || !strings.HasSuffix(get(), ".json") {
			continue
		}
		checked++
		if !serverName.MatchString(filepath.Base(get())) {
			t.Errorf("%s is not", get())
		}
	}
	if checked == 0 {
		t.Error("no file was checked")
	}
}
