package helmchart

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	core "k8s.io/api/core/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"rove/internal/kube"
)

// chart is a HelmChart, or with only a part of its spec, a HelmChartConfig.
type chart struct {
	meta.ObjectMeta `json:"metadata"`
	Spec            spec   `json:"spec"`
	Status          status `json:"status"`
}

type spec struct {
	Chart, Version, Repo, RepoCA, TargetNamespace, ValuesContent, FailurePolicy           string
	CreateNamespace, PlainHTTP, InsecureSkipTLSVerify, AuthPassCredentials, TakeOwnership bool
	AuthSecret, DockerRegistrySecret, RepoCAConfigMap                                     core.LocalObjectReference

	Driver         string
	ServerSide     ServerSide
	ForceConflicts *bool

	ChartContent  []byte
	Timeout       meta.Duration
	Set           map[string]json.RawMessage
	Values        json.RawMessage
	ValuesSecrets []struct {
		Name string
		Keys []string
		// IgnoreUpdates also makes the Secret optional.
		IgnoreUpdates bool
	}
}

type status struct {
	// Digest is that of the job that was last run, and Namespace where its release is.
	Digest     string           `json:"digest,omitempty"`
	Namespace  string           `json:"namespace,omitempty"`
	Conditions []meta.Condition `json:"conditions,omitempty"`
}

// decode returns as much as it could read, even with an error.
func decode(object *unstructured.Unstructured) (c chart, err error) {
	text, err := object.MarshalJSON()
	if err != nil {
		return c, err
	}
	var parts struct{ Metadata, Status, Spec json.RawMessage }
	err = json.Unmarshal(text, &parts)
	absent := func(part json.RawMessage) []byte { return []byte(cmp.Or(string(part), "null")) }
	return c, errors.Join(err, json.Unmarshal(absent(parts.Metadata), &c.ObjectMeta), json.Unmarshal(absent(parts.Status), &c.Status), json.Unmarshal(absent(parts.Spec), &c.Spec))
}

// Deployed reports whether a HelmChart's last job has ended well.
func Deployed(object *unstructured.Unstructured) bool {
	c, _ := decode(object) // a spec that cannot be read has no such status
	last := apimeta.FindStatusCondition(c.Status.Conditions, failed)
	return last != nil && last.Status == meta.ConditionFalse && c.Status.Digest != ""
}

// StaticPrefix is how k3s's users name a chart in server/static.
const StaticPrefix = "https://%{KUBERNETES_API}%/static/"

// job gathers what a chart and its config refer to.
func (c *Controller) job(ctx context.Context, object chart, config spec) (j Job, err error) {
	s := object.Spec
	j = Job{
		Release: object.Name, Namespace: cmp.Or(s.TargetNamespace, object.Namespace), Set: assignments(s.Set),
		CreateNamespace: s.CreateNamespace, TakeOwnership: s.TakeOwnership, Timeout: cmp.Or(s.Timeout.Duration, 5*time.Minute),
		Driver: s.Driver, ServerSide: cmp.Or(config.ServerSide, s.ServerSide), ForceConflicts: *cmp.Or(config.ForceConflicts, s.ForceConflicts, new(false)),
		KeepCRDs: object.Labels[kube.OwnLabel] != "",
		Source: Source{
			Archive: s.ChartContent, Chart: s.Chart, Repo: s.Repo, Version: s.Version, CA: s.RepoCA,
			PlainHTTP: s.PlainHTTP, SkipVerify: s.InsecureSkipTLSVerify, PassCredentials: s.AuthPassCredentials,
		},
	}
	secret := func(name, key string) string {
		if name == "" || err != nil {
			return ""
		}
		var found *core.Secret
		if found, err = c.Client.CoreV1().Secrets(object.Namespace).Get(ctx, name, meta.GetOptions{}); err == nil && found.Data[key] == nil {
			err = fmt.Errorf("the Secret %s has no key %s", name, key)
		}
		return string(found.Data[key])
	}
	optional := func(name, key string) string {
		if err != nil {
			return ""
		}
		found, getErr := c.Client.CoreV1().Secrets(object.Namespace).Get(ctx, name, meta.GetOptions{})
		err = kube.IgnoreAbsent(getErr)
		return string(found.Data[key])
	}
	for _, layer := range []spec{s, config} {
		j.Values = append(j.Values, layer.ValuesContent, string(layer.Values))
		for _, from := range layer.ValuesSecrets {
			for _, key := range from.Keys {
				read := secret
				if from.IgnoreUpdates {
					read = optional
					j.unwatched = append(j.unwatched, len(j.Values))
				}
				j.Values = append(j.Values, read(from.Name, key))
			}
		}
	}
	j.Source.Username = secret(s.AuthSecret.Name, core.BasicAuthUsernameKey)
	j.Source.Password = secret(s.AuthSecret.Name, core.BasicAuthPasswordKey)
	j.Source.DockerConfig = secret(s.DockerRegistrySecret.Name, core.DockerConfigJsonKey)
	if err != nil {
		return j, err
	}
	if name := s.RepoCAConfigMap.Name; name != "" {
		found, err := c.Client.CoreV1().ConfigMaps(object.Namespace).Get(ctx, name, meta.GetOptions{})
		if err != nil {
			return j, err
		}
		j.Source.CA += "\n" + strings.Join(slices.Sorted(maps.Values(found.Data)), "\n")
	}
	switch name, static := strings.CutPrefix(s.Chart, StaticPrefix); {
	case len(s.ChartContent) > 0:
	case static:
		j.Source.Archive, err = fs.ReadFile(os.DirFS(c.Static), name)
	case s.Repo == "" && !strings.Contains(s.Chart, "://"), strings.HasPrefix(s.Chart, "/"), strings.Contains(s.Chart, ".."):
		// Helm would look for it among the server's own files.
		err = errors.New("give chartContent, a chart's URL, or its name and a repo")
	}
	return j, err
}

// assignments treats spec.set as k3s does: numbers, booleans and null have their types, and the rest is text.
func assignments(set map[string]json.RawMessage) (list []Assignment) {
	for _, key := range slices.Sorted(maps.Keys(set)) {
		text := string(set[key])
		literal := strings.HasPrefix(text, `"`) && json.Unmarshal(set[key], &text) == nil && !slices.Contains([]string{"true", "false", "null"}, strings.ToLower(text))
		if isList := strings.HasPrefix(text, "{") && strings.HasSuffix(text, "}"); literal && !isList {
			text = strings.ReplaceAll(strings.ReplaceAll(text, `\,`, ","), ",", `\,`)
		}
		list = append(list, Assignment{key + "=" + text, literal})
	}
	return list
}
