package kubernetes

import (
	"net/http"
	"sync"
	"time"

	"github.com/emicklei/go-restful/v3"
	generic "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/mux"
	"k8s.io/apiserver/pkg/server/routes"
	"k8s.io/apiserver/pkg/util/openapi"
	"k8s.io/apiserver/pkg/util/responsewriter"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"rove/internal/kube/apihooks"
)

// keepSpecs is how long a built specification outlasts its last request.
const keepSpecs = 5 * time.Minute

// serveOpenAPIOnDemand serves the built-in types' specifications, which upstream would build at the start and keep.
// They are a third of the API server's heap, and clients cache them.
func serveOpenAPIOnDemand(server *generic.GenericAPIServer, config *generic.Config) {
	services := server.Handler.GoRestfulContainer
	buildV2 := func() http.Handler { return specV2(services, *config.OpenAPIConfig) }
	buildV3 := func() http.Handler { return specV3(services, *config.OpenAPIV3Config) }

	paths := server.Handler.NonGoRestfulMux
	paths.Handle("/openapi/v2", &apihooks.OnDemand{Build: buildV2, Keep: keepSpecs})
	paths.HandlePrefix("/openapi/v3/", &apihooks.OnDemand{Build: buildV3, Keep: keepSpecs})
	// Only the aggregator asks for the index, once a minute, and the index never changes.
	paths.Handle("/openapi/v3", firstAnswer(buildV3))
}

// narrowDefinitions gives one server of the chain only its own types. It would keep the definitions of all.
func narrowDefinitions(server *generic.Config, own common.GetOpenAPIDefinitions) {
	narrow := *server.OpenAPIConfig
	narrow.GetDefinitions = openapi.GetOpenAPIDefinitionsWithoutDisabledFeatures(own)
	server.OpenAPIConfig = &narrow
}

func specV2(services *restful.Container, config common.Config) http.Handler {
	paths := mux.NewPathRecorderMux("openapi-v2")
	routes.OpenAPI{Config: &config}.InstallV2(services, paths)
	return paths
}

func specV3(services *restful.Container, config common.OpenAPIV3Config) http.Handler {
	// A build writes to the definitions, so it must not share those that other requests read.
	config.Definitions = config.GetDefinitions(func(name string) spec.Ref {
		name, _ = config.GetDefinitionName(name)
		return spec.MustCreateRef("#/components/schemas/" + common.EscapeJsonPointer(name))
	})
	paths := mux.NewPathRecorderMux("openapi-v3")
	routes.OpenAPI{V3Config: &config}.InstallV3(services, paths)
	return paths
}

// firstAnswer gives every request the JSON with which a new handler answered the first.
func firstAnswer(build func() http.Handler) http.Handler {
	var once sync.Once
	answer := responsewriter.NewInMemoryResponseWriter()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		once.Do(func() { build().ServeHTTP(answer, r) })
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(answer.RespCode())
		_, _ = w.Write(answer.Data())
	})
}
