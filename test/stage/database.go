package stage

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"rove/internal/cluster/pki"
	"rove/internal/config/dsn"
	"rove/test/lab"
)

// Password is the databases'. It has every character that troubles a URL.
const Password = "p?a#s%s/w@rd"

// Database is a host with a real database server, which offers TLS.
type Database struct {
	*Node
	Kind dsn.Kind
	ca   pki.CA
}

// Where Trust puts files.
const (
	DatabaseCA     = "/etc/lab/ca.crt"
	DatabaseBundle = "/etc/lab/bundle.pem"
)

var asNobody = []string{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"}

// AsNobody returns a command that runs without root.
func AsNobody(command ...string) []string { return slices.Concat(asNobody, command) }

func postgresProgram(l *lab.Lab, name string) string {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + name)
	if len(found) == 0 {
		l.Fatalf("PostgreSQL is not installed")
	}
	return found[len(found)-1]
}

// NewDatabase installs a database server, and does not start it.
func NewDatabase(l *lab.Lab, kind dsn.Kind, address string) *Database {
	l.Helper()
	ca, err := pki.NewCA("the lab's")
	l.Must(err)
	d := &Database{NewNode(l, string(kind), address), kind, ca}
	d.Trust(d.Node)
	d.Run("chown", "-R", "65534", "/etc/lab")
	switch kind {
	case dsn.PostgreSQL:
		d.Write("/etc/lab/password", Password)
		d.Run(AsNobody(postgresProgram(l, "initdb"), "-D", "/var/tmp/db", "-U", "rove", "--pwfile", "/etc/lab/password", "-A", "scram-sha-256", "--no-sync")...)
		d.Run("sh", "-c", "echo host all all all scram-sha-256 >>/var/tmp/db/pg_hba.conf")
	case dsn.MySQL:
		d.Write("/etc/lab/users.sql", fmt.Sprintf("CREATE USER IF NOT EXISTS rove IDENTIFIED BY '%s';\nGRANT ALL ON *.* TO rove;\n", Password))
		d.Run(AsNobody("mariadb-install-db", "--no-defaults", "--datadir=/var/tmp/db", "--skip-test-db", "--auth-root-authentication-method=normal")...)
	default:
		// Under the name etcd, rove's binary is upstream's etcd.
	}
	return d
}

// Trust gives a node the database's CA, and a certificate from it.
func (d *Database) Trust(n *Node) *Node {
	d.Helper()
	key, err := pki.NewKey()
	d.Must(err)
	certificate, err := d.ca.Issue(pki.Leaf{Name: n.Name, Hosts: []string{n.Address}, Client: true}, &key.PublicKey, time.Now())
	d.Must(err)
	n.Write(DatabaseCA, string(d.ca.Certificate.PEM()))
	n.Write(DatabaseBundle, string(certificate)+string(pki.EncodeKey(key)))
	n.Run("chmod", "600", DatabaseBundle)
	return n
}

// Start starts the server, and waits for it.
func (d *Database) Start() *Database {
	d.Helper()
	switch d.Kind {
	case dsn.PostgreSQL:
		d.Process = d.Host.Start(AsNobody(postgresProgram(d.Lab, "postgres"), "-D", "/var/tmp/db", "-h", "*", "-k", "/var/tmp",
			"-c", "ssl=on", "-c", "ssl_cert_file="+DatabaseBundle, "-c", "ssl_key_file="+DatabaseBundle)...)
	case dsn.MySQL:
		d.Process = d.Host.Start(AsNobody("mariadbd", "--no-defaults", "--datadir=/var/tmp/db", "--socket=/var/tmp/db.sock", "--skip-name-resolve",
			"--init-file=/etc/lab/users.sql", "--ssl-cert="+DatabaseBundle, "--ssl-key="+DatabaseBundle)...)
	default:
		url := d.Endpoint("")
		d.Process = d.Host.Start("bash", "-c", `exec -a etcd /run/lab/bin/payload/rove-store "$@"`, "bash", "--data-dir=/var/tmp/db", "--listen-client-urls="+url, "--advertise-client-urls="+url,
			"--cert-file="+DatabaseBundle, "--key-file="+DatabaseBundle, "--trusted-ca-file="+DatabaseCA, "--client-cert-auth")
		return d
	}
	d.Eventually("the database", func() error { _, err := d.SQL("", "SELECT 1"); return err })
	return d
}

// Pool starts a PgBouncer in front of PostgreSQL, and returns the setting that names a database through it.
func (d *Database) Pool(mode string, port int, name string) string {
	d.Helper()
	config := fmt.Sprintf("/etc/lab/pgbouncer-%d.ini", port)
	d.Write("/etc/lab/pgbouncer.users", fmt.Sprintf("%q %q\n", "rove", Password))
	d.Write(config, fmt.Sprintf(`[databases]
* = host=127.0.0.1
[pgbouncer]
listen_addr = *
listen_port = %d
unix_socket_dir =
auth_type = scram-sha-256
auth_file = /etc/lab/pgbouncer.users
pool_mode = %s
default_pool_size = 39
`, port, mode))
	d.Host.Start(AsNobody("pgbouncer", config)...)
	return strings.Replace(d.Endpoint(name), ":5432", fmt.Sprint(":", port), 1)
}

// Endpoint returns the setting that names a database on this server.
func (d *Database) Endpoint(name string) string {
	switch d.Kind {
	case dsn.PostgreSQL:
		return fmt.Sprintf("postgres://rove:%s@%s:5432/%s", Password, d.Address, name)
	case dsn.MySQL:
		return fmt.Sprintf("mysql://rove:%s@tcp(%s:3306)/%s", Password, d.Address, name)
	default:
		return "https://" + d.Address + ":2379"
	}
}

// SQL runs a statement in a database, or in none.
func (d *Database) SQL(name, statement string) (string, error) {
	if d.Kind == dsn.MySQL {
		return d.Try("mariadb", "--no-defaults", "--socket=/var/tmp/db.sock", "--user=root", "--skip-column-names", "--database="+name, "--execute", statement)
	}
	if name == "" {
		name = "postgres"
	}
	return d.Try("PGPASSWORD="+Password, postgresProgram(d.Lab, "psql"), "-h", "/var/tmp", "-U", "rove", "-d", name, "-Atc", statement)
}
