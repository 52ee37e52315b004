package snapshots

import (
	"context"
	"fmt"
	"strings"
	"time"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rove/internal/base/fault"
	"rove/internal/config"
)

// secretPatience keeps an API that is down from holding up the snapshot itself.
const secretPatience = 30 * time.Second

// stores reads etcd-s3-config-secret, if that is needed. Even with an error, the result has the folder.
func (t Taker) stores(ctx context.Context) (Stores, error) {
	if !t.Config.S3.InSecret() {
		return NewStores(t.Config)
	}
	c, err := t.readSecret(ctx)
	if err != nil {
		local, _ := NewStores(t.Config)
		return local, fault.Errorf("S3 was left out: the Secret %s/%s: %w", meta.NamespaceSystem, t.Config.S3.ConfigSecret, err).
			Remedy("correct that Secret, or give the etcd-s3 settings themselves")
	}
	return NewStores(c)
}

func (t Taker) readSecret(ctx context.Context) (c config.Config, err error) {
	if t.API == nil {
		return c, ErrSecretUnread
	}
	ctx, cancel := context.WithTimeout(ctx, secretPatience)
	defer cancel()
	secret, err := t.API.Secrets(meta.NamespaceSystem).Get(ctx, t.Config.S3.ConfigSecret, meta.GetOptions{})
	if err != nil {
		return c, err
	}
	cas, err := t.readCAs(ctx, strings.TrimSpace(string(secret.Data[config.S3CAMapKey])))
	if err != nil {
		return c, fmt.Errorf("%s: %w", config.S3CAMapKey, err)
	}
	if c, err = t.Config.WithS3Secret(secret.Data, cas); err != nil {
		return c, err
	}
	return c.With(t.given)
}

func (t Taker) readCAs(ctx context.Context, name string) (pem []byte, _ error) {
	if name == "" {
		return nil, nil
	}
	bundles, err := t.API.ConfigMaps(meta.NamespaceSystem).Get(ctx, name, meta.GetOptions{})
	if err != nil {
		return nil, err
	}
	for _, text := range bundles.Data {
		pem = fmt.Appendln(pem, text)
	}
	for _, text := range bundles.BinaryData {
		pem = fmt.Appendln(pem, string(text))
	}
	return pem, nil
}
