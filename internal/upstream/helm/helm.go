// Package helm runs one job through Helm's SDK.
package helm

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"

	"helm.sh/helm/v4/pkg/action"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/cli"
	"helm.sh/helm/v4/pkg/kube"
	"helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"
	"helm.sh/helm/v4/pkg/strvals"

	"rove/internal/builtin/helmchart"
)

// Run reads a job from standard input. Its working directory is an empty one of its own. Standard output has
// only the reason for a failure.
func Run() int {
	var job helmchart.Job
	err := json.NewDecoder(os.Stdin).Decode(&job)
	if err == nil {
		err = run(job)
	}
	if err != nil {
		fmt.Println(err)
		return 1
	}
	return 0
}

func run(job helmchart.Job) error {
	kube.ManagedFieldsManager = "helm" // as the helm command, which can so take a release over
	settings := cli.New()
	settings.SetNamespace(job.Namespace)
	config := action.NewConfiguration(action.ConfigurationSetLogger(slog.NewTextHandler(os.Stderr, nil)))
	if err := config.Init(settings.RESTClientGetter(), job.Namespace, job.Driver); err != nil {
		return err
	}
	if job.KeepCRDs {
		config.KubeClient = crdKeeper{config.KubeClient.(*kube.Client)}
	}
	if job.Uninstall {
		return uninstall(config, job)
	}
	wanted, err := load(job.Source, settings)
	if err != nil {
		return err
	}
	values, err := merge(job)
	if err != nil {
		return err
	}
	last, err := settle(config, job)
	if err != nil {
		return err
	}
	serverSide := job.ServerSide.Applies(last == nil || last.ApplyMethod == string(release.ApplyMethodServerSideApply))
	force := job.ForceConflicts && serverSide // Helm refuses it otherwise
	if last != nil {
		u := action.NewUpgrade(config)
		u.Namespace, u.Timeout, u.WaitStrategy, u.TakeOwnership = job.Namespace, job.Timeout, kube.HookOnlyStrategy, job.TakeOwnership
		u.ResetValues, u.ForceConflicts, u.ServerSideApply, u.MaxHistory = true, force, strconv.FormatBool(serverSide), 10
		_, err = u.Run(job.Release, wanted, values)
		return err
	}
	i := action.NewInstall(config)
	i.Namespace, i.Timeout, i.WaitStrategy, i.TakeOwnership = job.Namespace, job.Timeout, kube.HookOnlyStrategy, job.TakeOwnership
	i.ReleaseName, i.CreateNamespace, i.ForceConflicts, i.ServerSideApply = job.Release, job.CreateNamespace, force, serverSide
	_, err = i.Run(wanted, values)
	return err
}

// settle ends what an interrupted job left half done, and returns the release to upgrade, if there is one.
func settle(config *action.Configuration, job helmchart.Job) (*release.Release, error) {
	found, err := config.Releases.Last(job.Release)
	if errors.Is(err, driver.ErrReleaseNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	last := found.(*release.Release)
	switch {
	case last.Info.Status.IsPending():
		last.SetStatus(common.StatusFailed, "interrupted")
		return last, config.Releases.Update(last)
	case last.Info.Status == common.StatusUninstalling, last.Info.Status == common.StatusUninstalled:
		return nil, uninstall(config, job)
	}
	return last, nil
}

func uninstall(config *action.Configuration, job helmchart.Job) error {
	u := action.NewUninstall(config)
	u.Timeout, u.WaitStrategy, u.DeletionPropagation = job.Timeout, kube.HookOnlyStrategy, "background"
	// Helm's own IgnoreNotFound takes any failure to read the release for its absence.
	if _, err := u.Run(job.Release); !errors.Is(err, driver.ErrReleaseNotFound) {
		return err
	}
	return nil
}

func merge(job helmchart.Job) (values map[string]any, err error) {
	for _, text := range job.Values {
		layer, err := loader.LoadValues(strings.NewReader(text))
		if err != nil {
			return nil, fmt.Errorf("values: %w", err)
		}
		values = loader.MergeMaps(values, layer)
	}
	for _, a := range job.Set {
		parse := strvals.ParseInto
		if a.Literal {
			parse = strvals.ParseIntoString
		}
		err = errors.Join(err, parse(a.Text, values))
	}
	return values, err
}

func load(s helmchart.Source, settings *cli.EnvSettings) (*chart.Chart, error) {
	if len(s.Archive) > 0 {
		return loader.LoadArchive(bytes.NewReader(s.Archive))
	}
	path, err := fetch(s, settings)
	if err != nil {
		return nil, err
	}
	return loader.Load(path)
}
