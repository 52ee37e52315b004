package config

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/robfig/cron/v3"

	"rove/internal/config/dsn"
)

// OnDemand names the snapshots that a person asks for.
const OnDemand = "on-demand"

// Snapshots is when snapshots are taken, and where they are kept.
type Snapshots struct {
	Disabled  bool
	Name      string
	Schedule  Schedule
	Retention int
	Dir       string
	Compress  bool
	Volumes   bool
}

// S3 is a bucket that snapshots are copied to.
type S3 struct {
	Enabled                            bool
	Endpoint, Bucket, Region, Folder   string
	AccessKey, SecretKey, SessionToken Secret
	CA                                 string
	// CAText is PEM from the ConfigSecret.
	CAText               []byte
	Proxy                Secret
	Lookup               BucketLookup
	ConfigSecret         string
	SkipVerify, Insecure bool
	// Retention is nil to follow that of Snapshots.
	Retention *int
	Timeout   time.Duration
}

var datastoreSettings = []Setting{
	{
		Name: "datastore-endpoint", K3s: "K3S_DATASTORE_ENDPOINT",
		Help:  "keep the cluster's data in sqlite://[PATH], postgres://…, mysql://… or the etcd at https://…",
		field: secret(func(c *Config) *Secret { return &c.DatastoreEndpoint }),
	},
	{
		Name: "datastore-cafile", K3s: "K3S_DATASTORE_CAFILE",
		Help:  "the CA that signed the datastore's certificate",
		field: one("PATH", parsePath[string], func(c *Config) *string { return &c.DatastoreTLS.CA }),
	},
	{
		Name: "datastore-certfile", K3s: "K3S_DATASTORE_CERTFILE",
		Help:  "the client certificate for the datastore",
		field: one("PATH", parsePath[string], func(c *Config) *string { return &c.DatastoreTLS.Cert }),
	},
	{
		Name: "datastore-keyfile", K3s: "K3S_DATASTORE_KEYFILE",
		Help:  "the key of that client certificate",
		field: one("PATH", parsePath[string], func(c *Config) *string { return &c.DatastoreTLS.Key }),
	},
}

var snapshotSettings = []Setting{
	{
		Name:  "cluster-reset-restore-path",
		Help:  "with --cluster-reset, restore this snapshot without asking, unless a server of its cluster is running",
		field: one("TEXT", parseText, func(c *Config) *string { return &c.RestorePath }),
	},
	{
		Name:  "etcd-disable-snapshots",
		Help:  "take no snapshots on schedule",
		field: toggle(func(c *Config) *bool { return &c.Snapshots.Disabled }),
	},
	{
		Name: "etcd-snapshot-name", Default: "etcd-snapshot",
		Help:  "the prefix of snapshots' file names",
		field: one("NAME", parseFileName, func(c *Config) *string { return &c.Snapshots.Name }),
	},
	{
		Name: "etcd-snapshot-schedule-cron", Default: "0 */12 * * *",
		Help:  "when to take snapshots, of any kind of datastore",
		field: one("CRON", parseSchedule, func(c *Config) *Schedule { return &c.Snapshots.Schedule }),
	},
	{
		Name: "etcd-snapshot-retention", Default: "5",
		Help:  "how many of this server's snapshots to keep; 0 keeps all",
		field: one("N", parseLimit, func(c *Config) *int { return &c.Snapshots.Retention }),
	},
	{
		Name:  "etcd-snapshot-dir",
		Help:  "where to keep snapshots (default: snapshots in the data directory)",
		field: one("PATH", parsePath[string], func(c *Config) *string { return &c.Snapshots.Dir }),
	},
	{
		Name: "etcd-snapshot-compress", Default: "true",
		Help:  "compress snapshots",
		field: toggle(func(c *Config) *bool { return &c.Snapshots.Compress }),
	},
	{
		Name:  "etcd-snapshot-volumes",
		Help:  "add the data of every node's local-path volumes to snapshots",
		field: toggle(func(c *Config) *bool { return &c.Snapshots.Volumes }),
	},
	{
		Name:  "etcd-s3",
		Help:  "copy snapshots to S3",
		field: toggle(func(c *Config) *bool { return &c.S3.Enabled }),
	},
	{
		Name: "etcd-s3-endpoint", Default: "s3.amazonaws.com",
		Help:  "the S3 server",
		field: one("TEXT", parseText, func(c *Config) *string { return &c.S3.Endpoint }),
	},
	{
		Name:  "etcd-s3-endpoint-ca",
		Help:  "the CA that signed the S3 server's certificate",
		field: one("PATH", parsePath[string], func(c *Config) *string { return &c.S3.CA }),
	},
	{
		Name:  "etcd-s3-skip-ssl-verify",
		Help:  "do not verify the S3 server's certificate",
		field: toggle(func(c *Config) *bool { return &c.S3.SkipVerify }),
	},
	{
		Name:  "etcd-s3-insecure",
		Help:  "use plain HTTP with the S3 server",
		field: toggle(func(c *Config) *bool { return &c.S3.Insecure }),
	},
	{
		Name:  "etcd-s3-access-key",
		Help:  "the S3 access key (default: AWS's variables, its credentials file, or the machine's role)",
		field: secret(func(c *Config) *Secret { return &c.S3.AccessKey }),
	},
	{
		Name:  "etcd-s3-secret-key",
		Help:  "the S3 secret key",
		field: secret(func(c *Config) *Secret { return &c.S3.SecretKey }),
	},
	{
		Name:  "etcd-s3-session-token",
		Help:  "the S3 session token",
		field: secret(func(c *Config) *Secret { return &c.S3.SessionToken }),
	},
	{
		Name:  "etcd-s3-bucket",
		Help:  "the S3 bucket, which has to exist",
		field: one("TEXT", parseText, func(c *Config) *string { return &c.S3.Bucket }),
	},
	{
		Name: "etcd-s3-region", Default: "us-east-1",
		Help:  "the bucket's region",
		field: one("TEXT", parseText, func(c *Config) *string { return &c.S3.Region }),
	},
	{
		Name:  "etcd-s3-folder",
		Help:  "the folder in the bucket",
		field: one("TEXT", parseText, func(c *Config) *string { return &c.S3.Folder }),
	},
	{
		Name: "etcd-s3-bucket-lookup-type", Default: string(AutoLookup),
		Help:  "where requests name the bucket: in the host's name (dns), in the path (path), or as suits the server (auto)",
		field: one("LOOKUP", oneOf(AutoLookup, DNSLookup, PathLookup), func(c *Config) *BucketLookup { return &c.S3.Lookup }),
	},
	{
		Name:  "etcd-s3-proxy",
		Help:  "the URL of a proxy for S3 alone (default: HTTPS_PROXY and its like)",
		field: secret(func(c *Config) *Secret { return &c.S3.Proxy }),
	},
	{
		Name:  "etcd-s3-config-secret",
		Help:  "the Secret in kube-system whose keys are the other etcd-s3 settings; it is read at each use, unless etcd-s3-bucket is given",
		field: one("NAME", parseDomain, func(c *Config) *string { return &c.S3.ConfigSecret }),
	},
	{
		Name: "etcd-s3-retention",
		Help: "how many of this server's snapshots to keep in S3 (default: etcd-snapshot-retention)",
		field: one("N", parseLimit, func(c *Config) *int {
			c.S3.Retention = new(int)
			return c.S3.Retention
		}),
	},
	{
		Name: "etcd-s3-timeout", Default: "5m0s",
		Help:  "how long a request to S3, or each 100 MiB of an upload, may take",
		field: one("DURATION", parseDuration, func(c *Config) *time.Duration { return &c.S3.Timeout }),
	},
}

func forServers(settings []Setting) []Setting {
	for i := range settings {
		settings[i].ServerOnly = true
	}
	return settings
}

// Datastore returns the datastore that the settings name.
func (c Config) Datastore() (dsn.Endpoint, error) {
	if !c.DatastoreEndpoint.IsSet() {
		return dsn.Endpoint{}, nil
	}
	text, err := c.DatastoreEndpoint.Reveal()
	if err != nil {
		return dsn.Endpoint{}, fmt.Errorf("datastore-endpoint: %w", err)
	}
	e, err := dsn.Parse(text, c.DataDir.SQLite())
	if err != nil {
		return e, fmt.Errorf("datastore-endpoint: %w", err)
	}
	e.TLS = c.DatastoreTLS
	return e, nil
}

func (c Config) storageContradictions() (faults []error) {
	e, err := c.Datastore()
	if unread(err) {
		return nil // whoever needs the file says so
	} else if err != nil {
		return []error{err}
	}
	external := e.Kind != dsn.Embedded
	return broken([]rule{
		{external && (c.BootstrapExpect > 0 || len(c.EtcdArgs) > 0 || c.EtcdMetrics), "bootstrap-expect, etcd-arg and etcd-expose-metrics are for embedded etcd: leave them out beside datastore-endpoint"},
		{external && c.ClusterReset && c.RestorePath == "", "cluster-reset is for embedded etcd: with datastore-endpoint, a lone server works as it is"},
		{e.Kind == dsn.SQLite && len(c.Servers) > 0, "SQLite serves one server, so there is no other to join: leave server out"},
		{!e.Shared() && c.DatastoreTLS != dsn.TLS{}, "datastore-cafile, -certfile and -keyfile need a datastore-endpoint on the network"},
		{(c.DatastoreTLS.Cert == "") != (c.DatastoreTLS.Key == ""), "datastore-certfile and datastore-keyfile go together: give both"},
		{c.RestorePath != "" && !c.ClusterReset, "cluster-reset-restore-path needs cluster-reset; or run rove snapshot restore"},
		{c.S3.Enabled && c.S3.Bucket+c.S3.ConfigSecret == "", "etcd-s3 needs etcd-s3-bucket, or etcd-s3-config-secret"},
	})
}

// With returns the config with a few single values replaced, for one command.
func (c Config) With(flags []Flag) (Config, error) {
	for _, flag := range flags {
		name, err := Lookup(flag.Name)
		if err == nil {
			_, err = name.Setting.store(&c, value{text: flag.Value, isPath: name.IsPath})
		}
		if err != nil {
			return c, fmt.Errorf("%s: %w", flag.Name, err)
		}
	}
	return c, errors.Join(c.storageContradictions()...)
}

// Schedule is a cron schedule.
type Schedule struct {
	cron.Schedule
	text string
}

func (s Schedule) String() string { return s.text }

func parseSchedule(text string) (Schedule, error) {
	parsed, err := cron.ParseStandard(text)
	if err != nil || parsed.Next(time.Now()).IsZero() {
		return Schedule{}, errors.New(`write five cron fields that come round, such as "0 */12 * * *"`)
	}
	return Schedule{parsed, text}, nil
}

var plainName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}$`)

func parseFileName(text string) (string, error) {
	if !plainName.MatchString(text) {
		return "", errors.New("use at most 100 letters, digits, dots, dashes and underscores")
	}
	return text, nil
}

func parseText(text string) (string, error) { return text, nil }

func parseLimit(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 {
		return 0, errors.New("write a number, such as 5")
	}
	return n, nil
}

func parseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if err != nil || d <= 0 {
		return 0, errors.New("write a length of time, such as 5m")
	}
	return d, nil
}
