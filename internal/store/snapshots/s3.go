package snapshots

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"rove/internal/base/fault"
	"rove/internal/config"
)

// bytesPerTimeout is how much of an upload etcd-s3-timeout is for.
const bytesPerTimeout = 100 << 20

type bucket struct {
	client  *minio.Client
	name    string
	prefix  string
	timeout time.Duration
	// retention is nil to follow that of the folder.
	retention *int
	ambient   *ambientKeys
}

var lookups = map[config.BucketLookup]minio.BucketLookupType{config.DNSLookup: minio.BucketLookupDNS, config.PathLookup: minio.BucketLookupPath}

func newBucket(c config.S3) (*bucket, error) {
	accessKey, accessErr := c.AccessKey.Reveal()
	secretKey, secretErr := c.SecretKey.Reveal()
	session, sessionErr := c.SessionToken.Reveal()
	proxy, proxyErr := c.ProxyURL()
	if err := errors.Join(accessErr, secretErr, sessionErr, proxyErr); err != nil {
		return nil, err
	}
	host, secure := c.Endpoint, !c.Insecure
	if u, err := url.Parse(host); err == nil && u.Host != "" {
		host, secure = u.Host, secure && u.Scheme != "http"
	}
	transport, err := minio.DefaultTransport(true)
	if err != nil {
		return nil, err
	}
	transport.DisableKeepAlives = true // requests are few and far between, and a kept connection may not outlast a move
	transport.TLSClientConfig.InsecureSkipVerify = c.SkipVerify
	if c.CA != "" || len(bytes.TrimSpace(c.CAText)) > 0 {
		if transport.TLSClientConfig.RootCAs, err = trusted(c); err != nil {
			return nil, err
		}
	}
	ambient := newAmbientKeys(transport.Clone())
	if proxy != nil {
		transport.Proxy = http.ProxyURL(proxy)
	}
	keys := credentials.NewStaticV4(accessKey, secretKey, session)
	if accessKey == "" {
		keys = credentials.New(ambient)
	}
	client, err := minio.New(host, &minio.Options{Creds: keys, Secure: secure, Region: c.Region, BucketLookup: lookups[c.Lookup], Transport: transport, MaxRetries: 3})
	if err != nil {
		return nil, fault.Usagef("etcd-s3-endpoint: %w", err).Remedy("write HOST[:PORT]")
	}
	return &bucket{client, c.Bucket, strings.TrimPrefix(path.Clean("/"+c.Folder)+"/", "/"), c.Timeout, c.Retention, ambient}, nil
}

func trusted(c config.S3) (*x509.CertPool, error) {
	var file []byte
	var err error
	if c.CA != "" {
		file, err = os.ReadFile(c.CA)
	}
	pool := x509.NewCertPool()
	if err != nil || !pool.AppendCertsFromPEM(slices.Concat(file, []byte("\n"), c.CAText)) {
		return nil, fault.Usagef("etcd-s3-endpoint-ca: %w", cmp.Or(err, errors.New("no certificate was read"))).Remedy("give the path of a PEM file, or in a Secret the PEM itself")
	}
	return pool, nil
}

func (b *bucket) key(name string) string { return strings.TrimPrefix(b.prefix, "/") + name }

func (b *bucket) location(name string) string { return "s3://" + b.name + "/" + b.key(name) }

func (b *bucket) explain(err error) error {
	if err == nil {
		return nil
	}
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		return fs.ErrNotExist
	}
	if b.ambient.none.Load() {
		return fault.Errorf("%s: no credentials were found, so the request was anonymous: %w", b.location(""), err).
			Remedy("give etcd-s3-access-key and -secret-key, AWS's variables, ~/.aws/credentials of the user that runs rove, or a role for the machine")
	}
	return fault.Errorf("%s: %w", b.location(""), err).Remedy("check the etcd-s3 settings, and that the bucket exists")
}

// add uploads a file under its name or, if that is taken, under the next second's. Clusters that share a folder and a node's
// name are likely to share a schedule too.
func (b *bucket) add(ctx context.Context, name, file string) (location string, err error) {
	const tries = 20
	second, err := strconv.ParseInt(fileName.FindStringSubmatch(name)[2], 10, 64)
	if err != nil {
		return "", err
	}
	for later := range int64(tries) {
		free := nameAt(seriesOf(name), second+later)
		if err := b.put(ctx, free, file); !errors.Is(err, fs.ErrExist) {
			return b.location(free), err
		}
	}
	return "", fmt.Errorf("%s: that name and the next %d are taken", b.location(name), tries-1)
}

// put returns fs.ErrExist rather than replace an object.
func (b *bucket) put(ctx context.Context, name, file string) error {
	info, err := os.Stat(file)
	if err != nil {
		return err
	}
	// With volumes, a snapshot has any size.
	ctx, cancel := context.WithTimeout(ctx, b.timeout*time.Duration(1+info.Size()/bytesPerTimeout))
	defer cancel()
	// Some servers ignore a condition on an upload, and some refuse it.
	if _, err := b.client.StatObject(ctx, b.name, b.key(name), minio.StatObjectOptions{}); err == nil {
		return fs.ErrExist
	}
	plain := minio.PutObjectOptions{ContentType: "application/octet-stream"}
	ifAbsent := plain
	ifAbsent.SetMatchETagExcept("*")
	_, err = b.client.FPutObject(ctx, b.name, b.key(name), file, ifAbsent)
	switch minio.ToErrorResponse(err).StatusCode {
	case http.StatusPreconditionFailed, http.StatusConflict:
		return fs.ErrExist
	case http.StatusNotImplemented, http.StatusBadRequest:
		_, err = b.client.FPutObject(ctx, b.name, b.key(name), file, plain)
	}
	return b.explain(err)
}

func (b *bucket) list(ctx context.Context) (found []Info, err error) {
	ctx, cancel := context.WithTimeout(ctx, b.timeout)
	defer cancel()
	for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: b.key("")}) {
		if object.Err != nil {
			return nil, b.explain(object.Err)
		}
		if name := strings.TrimPrefix(object.Key, b.key("")); fileName.MatchString(name) {
			found = append(found, Info{Name: name, Location: b.location(name), Size: object.Size})
		}
	}
	return found, nil
}

func (b *bucket) open(ctx context.Context, name string) (io.ReadCloser, error) {
	body, _, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.name, b.key(strings.TrimPrefix(name, b.location(""))), minio.GetObjectOptions{})
	return body, b.explain(err)
}

func (b *bucket) remove(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, b.timeout)
	defer cancel()
	return b.explain(b.client.RemoveObject(ctx, b.name, b.key(name), minio.RemoveObjectOptions{}))
}
