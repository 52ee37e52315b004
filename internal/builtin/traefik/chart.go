package traefik

import (
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"rove/internal/base/fsutil"
	"rove/internal/builtin/helmchart"
	"rove/internal/builtin/manifests"
)

const (
	chartRepo = "https://traefik.github.io/charts"
	// ChartVersion has manifests.TraefikImage. It is the last that brings the Gateway API's CRDs.
	ChartVersion = "40.1.0"
	// ChartFile is looked for in server/static, and used in place of the repository.
	ChartFile = "traefik.tgz"
)

// helmChart returns the HelmChart, with the chart from the file or from the repository.
func (c Controller) helmChart(fromFile bool) manifests.Objects {
	repository, _, _ := strings.Cut(manifests.TraefikImage, ":")
	values := map[string]string{"CHART": name, "SOURCE": chartRepo, "VERSION": ChartVersion, "REGISTRY": c.registry(), "REPOSITORY": repository}
	if fromFile {
		values["CHART"] = helmchart.StaticPrefix + ChartFile
		values["SOURCE"] = ""
		values["VERSION"] = ""
	}
	return manifests.Own("traefik-chart", values)
}

// usesFile is also true if another server has had the file: a cluster that was given one must not begin to download.
func (c Controller) usesFile(present *unstructured.Unstructured) bool {
	if present != nil {
		if source, _, _ := unstructured.NestedString(present.Object, "spec", "chart"); source == helmchart.StaticPrefix+ChartFile {
			return true
		}
	}
	return fsutil.Exists(filepath.Join(c.Static, ChartFile))
}
