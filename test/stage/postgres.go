package stage

import (
	"io/fs"
	"path/filepath"
	"strings"
)

// PostgreSQL adds this machine's server and client, at the paths where they look for their files.
func (r *Recipe) PostgreSQL() *Recipe {
	r.lab.Helper()
	for _, name := range []string{"initdb", "postgres", "psql"} {
		program := postgresProgram(r.lab, name)
		r.Program(program[1:], program)
		r.Links["usr/bin/"+name] = program
	}
	home := filepath.Dir(filepath.Dir(postgresProgram(r.lab, "postgres")))
	for _, module := range []string{"/lib/plpgsql.so", "/lib/dict_snowball.so"} {
		r.File(home[1:]+module, home+module)
	}
	r.lab.Must(filepath.WalkDir(strings.Replace(home, "/lib/", "/share/", 1), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && !strings.Contains(path, "/man/") {
			r.File(path[1:], path)
		}
		return err
	}))
	return r.Text("usr/bin/locale", "#!/bin/sh\necho C\n") // which initdb asks
}
