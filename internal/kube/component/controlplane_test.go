package component

import (
	"testing"

	"rove/internal/config"
)

func TestAnEmptyAuthorizationConfigDoesNotTurnAuthorizationOff(t *testing.T) {
	empty := config.Arg{Name: "authorization-config"}
	file := config.Arg{Name: "authorization-config", Value: "/mine"}
	for _, row := range []struct {
		args []config.Arg
		want string
	}{
		{[]config.Arg{empty}, "--authorization-mode=Node,RBAC"},
		{[]config.Arg{file, empty}, "--authorization-mode=Node,RBAC"},
		{[]config.Arg{empty, file}, "!--authorization-mode"},
	} {
		n := server()
		n.Config.APIServerArgs = row.args
		hasArguments(t, n.APIServerArgs(), row.want)
	}
}
