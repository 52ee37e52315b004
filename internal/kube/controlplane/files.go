package controlplane

import (
	"context"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"sync"

	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
	"rove/internal/base/programs"
	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/config/dsn"
	"rove/internal/kube"
	"rove/internal/kube/apihooks"
	"rove/internal/kube/component"
	"rove/internal/kube/credentials"
	"rove/internal/mesh/addrbook"
)

// Files keeps the certificates, kubeconfigs and keys that the control plane and its administrator read.
type Files struct {
	Node   component.Node
	Record observe.Reader[cluster.Record]
	Roster observe.Reader[cluster.Roster]
	Book   *addrbook.Book
	// Renewed, if set, is told how each renewal went.
	Renewed func(context.Context, error)

	// writing keeps files from older sources from landing on newer ones.
	writing sync.Mutex
}

// sources is all that the files are derived from and that can change.
type sources struct {
	record   cluster.Record
	apiHosts []string
	nodes    map[string][]netip.Addr
	// adminGeneration is the roster's.
	adminGeneration uint64
}

func (f *Files) sources() sources {
	nodes := map[string][]netip.Addr{}
	for _, entry := range f.Book.Entries() {
		nodes[entry.Name] = entry.Chosen()
	}
	return sources{f.Record.Get(), f.APIHosts(), nodes, f.Roster.Get().AdminGeneration}
}

// Run keeps the files current until ctx ends.
func (f *Files) Run(ctx context.Context, report func(error)) {
	observe.Reconciler[sources]{
		Want:   observe.View(f.sources, f.Record, f.Roster, f.Book),
		Apply:  func(ctx context.Context, _ sources) error { return f.Ensure(ctx) },
		Resync: credentials.CheckEvery(),
		Report: report,
	}.Run(ctx)
}

// Rotate replaces every certificate.
func (f *Files) Rotate(ctx context.Context) error {
	f.writing.Lock()
	defer f.writing.Unlock()
	s := f.sources()
	return errors.Join(credentials.Rotate(ctx, f.bundles(s)...), f.write(s))
}

// Ensure writes each file that is not current.
func (f *Files) Ensure(ctx context.Context) error {
	f.writing.Lock()
	defer f.writing.Unlock()
	s := f.sources()
	err := credentials.Ensure(ctx, f.bundles(s)...)
	if f.Renewed != nil {
		f.Renewed(ctx, err)
	}
	return errors.Join(err, f.write(s))
}

// APIHosts returns the names and addresses in the API's certificate.
func (f *Files) APIHosts() []string {
	entries := f.Book.Entries()
	hosts := credentials.APIHosts(f.Node.Settings, f.Roster.Get().WithTLSNames(f.Node.TLSNames), entries)
	return append(hosts, credentials.FrontendHosts(f.Book.Frontend(), f.Book.Cluster(), entries)...)
}

func (f *Files) bundles(s sources) []credentials.Bundle {
	bundles := f.Node.ControlPlaneBundles(s.record, s.apiHosts, s.adminGeneration)
	if f.Node.Store.Kind == dsn.Embedded {
		bundles = append(bundles, f.Node.EtcdBundle(s.record))
	}
	return bundles
}

// write writes all but the certificates.
func (f *Files) write(s sources) error {
	n := f.Node
	errs := []error{
		apihooks.WriteHosts(n.DataDir.APIHosts(), s.nodes),
		fsutil.MakeDir(n.DataDir.Manifests(), 0o700),
		fsutil.WriteAll(n.ControlPlaneFiles(s.record)),
		fsutil.WriteAll(n.EtcdFiles(s.record)),
	}
	for _, user := range []string{programs.ControllerManager, programs.Scheduler, programs.MetricsServer, component.Admin} {
		k := credentials.Kubeconfig{Server: n.Balancer().String(), CA: f.Book.CA(), Bundle: n.ClientBundle(user)}
		errs = append(errs, k.Write(n.ServerKubeconfig(user), fsutil.Private))
	}
	return errors.Join(append(errs, f.writeAdminKubeconfig())...)
}

func (f *Files) writeAdminKubeconfig() error {
	n := f.Node
	if err := f.AdminKubeconfig(wellknown.Local(n.APIPort).String()).Write(n.Kubeconfig, fs.FileMode(n.KubeconfigMode)); err != nil {
		return err
	}
	gid, err := n.KubeconfigGID()
	if err != nil || gid < 0 {
		return err
	}
	return os.Chown(n.Kubeconfig, -1, gid)
}

// AdminKubeconfig returns the administrator's, for the server at host:port.
func (f *Files) AdminKubeconfig(server string) credentials.Kubeconfig {
	return credentials.Kubeconfig{
		Name: f.Node.KubeconfigName, Server: server, CA: f.Book.CA(), Bundle: f.Node.ClientBundle(component.Admin), Portable: true,
	}
}

// Client returns an administrator's client of whichever API server is ready.
func (f *Files) Client() (kube.Client, error) {
	return kube.NewClient(f.Node.Balancer(), "", f.Book.CA(), f.Node.ClientBundle(component.Rove))
}

// OwnClient is Client for this server's own API server, ready or not.
func (f *Files) OwnClient() (kube.Client, error) {
	return kube.NewClient(wellknown.Local(f.Node.APIPort), credentials.ProbeName, f.Book.CA(), f.Node.ClientBundle(component.Rove))
}

// Probe returns a function that says why this server's own API server is not ready.
func (f *Files) Probe() (func(context.Context) error, error) {
	own, err := f.OwnClient()
	return func(ctx context.Context) error { return kube.Ready(ctx, own) }, err
}
