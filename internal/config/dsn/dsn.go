// Package dsn reads the datastore-endpoint setting. It only decides.
package dsn

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
)

// Kind is a kind of datastore.
type Kind string

// The kinds. The zero Endpoint is embedded etcd.
const (
	Embedded   Kind = ""
	SQLite     Kind = "sqlite"
	MySQL      Kind = "mysql"
	PostgreSQL Kind = "postgres"
	Etcd       Kind = "external-etcd"
)

// Endpoint is where a cluster's data is kept.
type Endpoint struct {
	Kind Kind
	// Address is host:port, or the path of a socket or of SQLite's file.
	Address        string
	User, Password string
	Database       string
	Options        url.Values
	// URLs are an external etcd's.
	URLs []string
	TLS  TLS
}

// TLS holds paths. Any may be empty.
type TLS struct{ CA, Cert, Key string }

// IsSQL reports whether the datastore is reached through kine.
func (e Endpoint) IsSQL() bool { return e.Kind != Embedded && e.Kind != Etcd }

// Shared reports whether other machines can use the datastore too.
func (e Endpoint) Shared() bool { return e.Kind != Embedded && e.Kind != SQLite }

// String names the datastore, with no secret.
func (e Endpoint) String() string {
	switch e.Kind {
	case Embedded:
		return "etcd"
	case Etcd:
		return "etcd at " + strings.Join(e.URLs, ", ")
	case SQLite:
		return "SQLite at " + e.Address
	default:
		return map[Kind]string{MySQL: "MySQL", PostgreSQL: "PostgreSQL"}[e.Kind] + " at " + e.Address + "/" + e.Database
	}
}

// GoString keeps the password out of %#v too.
func (e Endpoint) GoString() string { return e.String() }

// Parse reads an endpoint. No error repeats any of the text: where the password ends is what may be unclear.
func Parse(text, defaultSQLite string) (Endpoint, error) {
	scheme, rest, _ := strings.Cut(text, "://")
	switch strings.ToLower(scheme) {
	case "sqlite":
		if strings.ContainsAny(rest, "?#%") {
			return Endpoint{}, errors.New("give SQLite only a path, with none of ? # %: rove chooses its options, so that no write is lost")
		}
		path, err := filepath.Abs(cmp.Or(rest, defaultSQLite))
		return Endpoint{Kind: SQLite, Address: path}, err
	case "mysql":
		return parseServer(MySQL, rest, "3306")
	case "postgres", "postgresql":
		return parseServer(PostgreSQL, rest, "5432")
	case "http", "https":
		return parseEtcd(text)
	}
	return Endpoint{}, errors.New("write sqlite://[PATH], postgres://USER:PASSWORD@HOST/DATABASE, mysql://USER:PASSWORD@HOST/DATABASE, or etcd's https:// URLs")
}

var (
	// place is what follows the credentials: an address, perhaps in MySQL's brackets, a database and options.
	place    = regexp.MustCompile(`^(?:(?:tcp|unix)\(([^()]+)\)|([A-Za-z0-9_.:\[\]-]*))(?:/([^?]*))?(?:\?(.*))?$`)
	hostPort = regexp.MustCompile(`^([A-Za-z0-9_.-]*|\[[0-9A-Fa-f:.]+])(?::([0-9]{1,5}))?$`)
	database = regexp.MustCompile(`^[A-Za-z0-9_$.-]{1,63}$`)
	escape   = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)
)

func parseServer(kind Kind, text, port string) (e Endpoint, err error) {
	// Passwords arrive with any character in them, so the credentials end at the last @.
	at := strings.LastIndex(text, "@")
	m := place.FindStringSubmatch(text[at+1:])
	if m == nil || m[1] != "" && kind != MySQL {
		return e, errors.New("after the password, write HOST[:PORT]/DATABASE[?OPTIONS]")
	}
	e = Endpoint{Kind: kind, Address: m[1] + m[2], Database: cmp.Or(m[3], "kubernetes")}
	if e.User, e.Password, _ = strings.Cut(text[:max(at, 0)], ":"); m[1] == "" {
		e.User, e.Password = unescape(e.User), unescape(e.Password)
	}
	if !strings.HasPrefix(e.Address, "/") {
		address := hostPort.FindStringSubmatch(e.Address)
		if address == nil {
			return Endpoint{}, errors.New("after the password, write the server as HOST or HOST:PORT")
		}
		e.Address = net.JoinHostPort(cmp.Or(strings.Trim(address[1], "[]"), "localhost"), cmp.Or(address[2], port))
	}
	if !database.MatchString(e.Database) {
		return Endpoint{}, errors.New("a database's name is at most 63 letters, digits and _ $ . -")
	}
	if kind == PostgreSQL {
		e.Database = strings.ToLower(e.Database) // as kine does
	}
	if e.Options, err = url.ParseQuery(m[4]); err != nil {
		return Endpoint{}, errors.New("write options as ?a=1&b=2")
	}
	return e, nil
}

// unescape decodes the valid escapes, and leaves any other % as it is.
func unescape(text string) string {
	return escape.ReplaceAllStringFunc(text, func(code string) string {
		decoded, _ := url.PathUnescape(code)
		return decoded
	})
}

func parseEtcd(text string) (Endpoint, error) {
	e := Endpoint{Kind: Etcd}
	for part := range strings.SplitSeq(text, ",") {
		u, err := url.Parse(strings.TrimSpace(part))
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.User != nil || u.Port() == "" || strings.Trim(u.Path, "/") != "" {
			return Endpoint{}, errors.New("write etcd's URLs as https://a:2379,https://b:2379; it is logged in to with datastore-certfile")
		}
		e.URLs = append(e.URLs, u.Scheme+"://"+u.Host)
	}
	return e, nil
}

// Variable carries an Endpoint, as JSON, to kine's process.
const Variable = "KINE_ROVE_ENDPOINT"
