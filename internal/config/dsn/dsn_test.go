package dsn

import (
	"fmt"
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"sqlite://":                                "SQLite at /d/state.db ",
		"sqlite:///a b/c.db":                       "SQLite at /a b/c.db ",
		"postgres://u:a?b#c/d@e%zz%40@db/My-Db":    "PostgreSQL at db:5432/my-db u:a?b#c/d@e%zz@",
		"postgresql://u@[fd00::1]:6?sslmode=a":     "PostgreSQL at [fd00::1]:6/kubernetes u:",
		"mysql://u:a?b#c/d@e%40@tcp(db:7)/My-Db":   "MySQL at db:7/My-Db u:a?b#c/d@e%40",
		"mysql://u:p:%40@db/k":                     "MySQL at db:3306/k u:p:@",
		"mysql://root@unix(/run/mysqld/my.sock)/k": "MySQL at /run/mysqld/my.sock/k root:",
		"https://a:2379, https://b:2379/":          "etcd at https://a:2379, https://b:2379 ",
	} {
		e, err := Parse(text, "/d/state.db")
		got := e.String() + " "
		if e.User != "" {
			got += e.User + ":" + e.Password
		}
		if err != nil || got != want {
			t.Errorf("%s: got %q, %v", text, got, err)
		}
	}
	for _, text := range []string{
		"nats://u:hunter2@h", "u:hunter2@h/db", "mysql://u:hunter2", "mysql://u:hunter2@h/a`b", `postgres://u:hunter2@h/a";drop`,
		"https://u:hunter2@h:2379", "sqlite:///a?_sync=OFF",
	} {
		if _, err := Parse(text, ""); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func FuzzPassword(f *testing.F) {
	f.Add("a?b#c%/@tcp(x)/:")
	f.Fuzz(func(t *testing.T, password string) {
		e, err := Parse("mysql://u:"+password+"@tcp(h:1)/d", "")
		if err != nil || e.Password != password || fmt.Sprintf("%v|%#v", e, e) != "MySQL at h:1/d|MySQL at h:1/d" {
			t.Fatalf("got %q, %v", e.Password, err)
		}
	})
}
