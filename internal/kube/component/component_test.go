package component

import (
	"slices"
	"testing"

	"rove/internal/base/programs"
	"rove/internal/config"
)

func TestUsersArgumentsWin(t *testing.T) {
	got := flags{"a": "1", "b": "2", "enable-admission-plugins": "NodeRestriction"}.with([]config.Arg{
		{Name: "b", Value: "x y"}, {Name: "enable-admission-plugins", Value: "AlwaysPullImages"},
	})
	if want := []string{"--a=1", "--enable-admission-plugins=NodeRestriction", "--b=x y", "--enable-admission-plugins=AlwaysPullImages"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestOnlyContainerdGetsTheProxy(t *testing.T) {
	environ := []string{"https_proxy=p", "HTTP_PROXY=p", "ROVE_TOKEN=secret", "K3S_TOKEN=secret", "TZ=UTC"}
	if got := Environ(programs.Etcd, "/d", environ); !slices.Equal(got, []string{"TZ=UTC"}) {
		t.Errorf("etcd gets %q", got)
	}
	if got := Environ(programs.Containerd, "/d", environ); !slices.Equal(got[:3], []string{"https_proxy=p", "HTTP_PROXY=p", "TZ=UTC"}) {
		t.Errorf("containerd gets %q", got)
	}
}
