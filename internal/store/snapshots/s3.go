package snapshots

import (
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
}

func newBucket(c config.S3) (*bucket, error) {
	accessKey, accessErr := c.AccessKey.Reveal()
	secretKey, secretErr := c.SecretKey.Reveal()
	session, sessionErr := c.SessionToken.Reveal()
	if err := errors.Join(accessErr, secretErr, sessionErr); err != nil {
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
	if c.CA != "" {
		text, err := os.ReadFile(c.CA)
		if transport.TLSClientConfig.RootCAs = x509.NewCertPool(); !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(text) {
			return nil, fault.Usagef("etcd-s3-endpoint-ca: %w", errors.Join(err, errors.New("no certificate was read"))).Remedy("give the path of a PEM file")
		}
	}
	keys := credentials.NewStaticV4(accessKey, secretKey, session)
	if accessKey == "" { // AWS's own variables, its file, or the machine's role
		keys = credentials.NewChainCredentials([]credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}, &credentials.IAM{}})
	}
	client, err := minio.New(host, &minio.Options{Creds: keys, Secure: secure, Region: c.Region, Transport: transport, MaxRetries: 3})
	if err != nil {
		return nil, fault.Usagef("etcd-s3-endpoint: %w", err).Remedy("write HOST[:PORT]")
	}
	return &bucket{client, c.Bucket, strings.TrimPrefix(path.Clean("/"+c.Folder)+"/", "/"), c.Timeout}, nil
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
