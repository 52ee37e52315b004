# One set of flags for build, vet, lint and test: with a second, Kubernetes is compiled a second time.
export CGO_ENABLED := 0
export GOFLAGS := $(shell go env GOFLAGS) -trimpath

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
required = $(shell awk '$$1 == "$1" { print $$2; exit }' go.mod)
KUBERNETES := $(call required,k8s.io/kubernetes)
GOLANGCI_LINT := v2.15.0
VERSITYGW := v1.8.0
TRAEFIK := $(shell sed -n 's/.*traefik:v\(.*\)"/\1/p' internal/builtin/manifests/traefik.go)
TRAEFIK_CHART := $(shell sed -n 's/.*ChartVersion = "\(.*\)"/\1/p' internal/builtin/traefik/chart.go)
NFPM := v2.48.0
PREFIX ?= /usr/local

# GOARCH selects the machine that rove is built for. Tools are always built for this one.
ARCH := $(shell GOARCH='$(GOARCH)' go env GOARCH)
HOST_GO := GOARCH= go
CROSS := $(filter-out $(shell go env GOHOSTARCH),$(ARCH))
TARGET_CC := $(if $(CROSS),$(if $(filter arm64,$(ARCH)),aarch64,x86_64)-linux-gnu-gcc,gcc)
SUDO := $(if $(filter 0,$(shell id -u)),,$(shell command -v sudo))

stamp = -X $1.gitVersion=$(KUBERNETES) -X $1.gitMajor=1 -X $1.gitMinor=$(word 2,$(subst ., ,$(KUBERNETES))) -X $1.gitCommit= -X $1.gitTreeState=clean
UPSTREAM_LDFLAGS := -s -w $(call stamp,k8s.io/component-base/version) $(call stamp,k8s.io/client-go/pkg/version)
LDFLAGS := $(UPSTREAM_LDFLAGS) $(addprefix -X rove/internal/base/version.,Rove=$(VERSION) Kubernetes=$(KUBERNETES) \
	etcdVersion=$(call required,go.etcd.io/etcd/server/v3) kineVersion=$(call required,github.com/k3s-io/kine) \
	containerdVersion=$(call required,github.com/containerd/containerd/v2))

.PHONY: build install clients dist image run test test-all unit race race-mesh cover lab lab-core lab-rest lab-long lab-vm lab-tools compat compat-record
.PHONY: chaos conformance network-policy traefik-chart lint demo bench chart fuzz reference clean
# Two labs at once would starve each other, and Go uses every core by itself.
.NOTPARALLEL:

# The packed executables carry no version of rove's, so an upgrade which leaves one alone does not unpack or restart it.
build: bin/payload.$(ARCH)
	go build -buildvcs=false -ldflags '-s -w' -o bin/payload/ ./cmd/rove-wireguard
	go build -buildvcs=false -ldflags '$(UPSTREAM_LDFLAGS)' -o bin/payload/ $(addprefix ./cmd/rove-,store kubernetes containerd network tools)
	$(HOST_GO) run ./internal/host/payload/pack bin/payload cmd/rove/packed
	go build -ldflags '$(LDFLAGS)' -o bin/rove ./cmd/rove

# The packed programs that are all upstream's.
bin/payload.$(ARCH): go.mod internal/host/payload/pack/main.go
	scripts/packages build $(addprefix cross-,$(CROSS))
	go mod download k8s.io/kubernetes
	rm -rf bin/payload bin/payload.*
	go build -ldflags '-s -w' -o bin/payload/ \
		github.com/containerd/containerd/v2/cmd/containerd-shim-runc-v2 sigs.k8s.io/cri-tools/cmd/crictl \
		$(addprefix github.com/containernetworking/plugins/plugins/,main/bridge main/loopback ipam/host-local meta/bandwidth meta/portmap)
	CGO_ENABLED=1 CC=$(TARGET_CC) go build -tags 'seccomp netgo osusergo' -ldflags '-s -w -linkmode external -extldflags -static' \
		-o bin/payload/ github.com/opencontainers/runc
	$(TARGET_CC) -Os -static -s -o bin/payload/pause "$$(go list -m -f '{{.Dir}}' k8s.io/kubernetes)/build/pause/linux/pause.c"
	touch $@

install: build
	scripts/packages run
	$(SUDO) install -D -m 755 bin/rove '$(DESTDIR)$(PREFIX)/bin/rove'

# rove for laptops. Each platform's standard library and client-go are compiled once more, so CI builds one for each system.
CLIENTS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64 windows-amd64
clients:
	for platform in $(CLIENTS); do \
		GOOS=$${platform%-*} GOARCH=$${platform#*-} go build -ldflags '$(LDFLAGS)' -o bin/clients/$$platform/ ./cmd/rove-client || exit; done

dist: build clients bin/nfpm bin/licences.txt bin/image-base.$(ARCH).tar
	scripts/dist '$(VERSION)' $(ARCH)

# The image alone, from the bin/rove that is there.
image: bin/licences.txt bin/image-base.$(ARCH).tar
	scripts/dist '$(VERSION)' $(ARCH) image

bin/licences.txt: go.mod scripts/licences
	scripts/licences $@

bin/image-base.$(ARCH).tar: scripts/image-base
	scripts/image-base $(ARCH) $@

run: build
	scripts/packages run
	$(SUDO) bin/rove server

# The packages that import no server code and need no lab. test/imports keeps that so.
light = $(filter-out rove/internal/upstream/% rove/test/race rove/test/coredns rove/test/e2e,$(shell go list ./internal/... ./test/...))
MESH := rove/internal/mesh rove/internal/mesh/%

test: RACED := $(MESH)
test: unit race-mesh lab-core

test-all: test race lab-rest lab-long compat fuzz traefik-chart network-policy conformance

unit:
	go test $(filter-out $(RACED),$(light))

# The race detector needs cgo, so it has a build cache of its own. Go remembers what has passed, so race does not repeat race-mesh.
race race-mesh:
	scripts/packages race
	CGO_ENABLED=1 go test -race -vet=off $(filter $(if $(filter race,$@),%,$(MESH)),$(light))

# Every package of the product counts, whether or not it has tests. One that only serves tests has a name that ends in "test".
cover: PRODUCT = $(filter-out %test,$(filter rove/internal/%,$(light)))
cover:
	mkdir -p bin
	go test -vet=off -coverprofile bin/cover.out -coverpkg "$$(echo $(PRODUCT) | tr ' ' ,)" $(PRODUCT) >bin/cover.log || { cat bin/cover.log; exit 1; }
	scripts/coverage bin/cover.out

# The lab needs root, so its tests are compiled first and only then run as root. RUN selects some of them.
# On cgroup v2 it also needs a cgroup to itself.
OWN_CGROUP := $(and $(wildcard /sys/fs/cgroup/cgroup.controllers),$(wildcard /run/systemd/system),systemd-run --quiet --scope -p Delegate=yes)
in_lab = $(SUDO) $(OWN_CGROUP) env CI='$(CI)' PATH="$$PATH:/usr/sbin:/sbin" ROVE_TEST_BIN='$(CURDIR)/bin' ROVE_TEST_LOGS='$(CURDIR)/lab-logs'

# A lab test's name decides where it runs. CORE are the five scenarios that rove exists for, and APART have targets of their own.
CORE := ^Test(Tailscale|Moves|SecondInterface|AnyOrder|BootstrapRace)$$
APART := ^Test(Long|VM|Compat|Upstream)

bin/e2e.test: build
	scripts/packages run lab
	go build -ldflags '$(LDFLAGS)' -o bin/ ./test/probe ./test/race ./cmd/rove-client
	go test -c -o $@ ./test/e2e

# What the lab's other tests need besides.
lab-tools: bin/e2e.test bin/tailnet bin/versitygw bin/traefik
	scripts/packages lab-core lab-rest
	go build -ldflags '$(LDFLAGS)' -o bin/ ./test/crowd k8s.io/kubernetes/cmd/kubectl

lab-core: bin/e2e.test bin/tailnet
	scripts/packages lab-core
	$(in_lab) bin/e2e.test -test.v -test.timeout 30m -test.run '$(CORE)'

lab-rest: lab-tools
	$(in_lab) bin/e2e.test -test.v -test.timeout 80m -test.skip '$(CORE)|$(APART)'

lab: lab-tools
	$(in_lab) bin/e2e.test -test.v -test.timeout 90m -test.run '$(RUN)' -test.skip '$(APART)'

lab-long: lab-tools bin/next/rove dist bin/openrc bin/firewalls bin/avahi bin/resolved bin/helm bin/k9s
	scripts/packages lab-long
	go build -ldflags '-s -w' -o bin/ ./test/coredns
	$(in_lab) bin/e2e.test -test.v -test.timeout 3h -test.run '$(or $(RUN),^TestLong)'

# What tests upgrade to.
bin/next/rove: build
	go build -ldflags '$(LDFLAGS) -X rove/internal/base/version.Rove=v999.0.0' -o $@ ./cmd/rove

# Virtual machines run two at a time, each on one core. The arm64 build comes first, since it replaces bin/rove.
lab-vm: bin/vm/amd64/disk bin/vm/arm64/disk
	$(MAKE) build GOARCH=arm64
	mv bin/rove bin/vm/arm64/
	GOARCH=arm64 go build -o bin/vm/arm64/ ./test/probe
	$(MAKE) bin/e2e.test dist
	$(in_lab) bin/e2e.test -test.v -test.timeout 3h -test.parallel 2 -test.run '$(or $(RUN),^TestVM)'

bin/vm/%/disk: scripts/vm-disk
	scripts/packages vm
	mkdir -p $(@D)
	$(SUDO) scripts/vm-disk $* $(@D)

RELEASES := $(shell cat test/compat/releases.txt)

compat: bin/e2e.test $(RELEASES:%=bin/release/%/bin/rove)
	go test ./test/compat
	$(in_lab) bin/e2e.test -test.v -test.timeout 60m -test.run '$(or $(RUN),^TestCompat)'

# Run once for a new release, after adding its commit to test/compat/releases.txt.
compat-record: RELEASE ?= $(lastword $(RELEASES))
compat-record: bin/e2e.test $(RELEASES:%=bin/release/%/bin/rove)
	mkdir -p test/compat/testdata/$(RELEASE)
	go test ./test/compat -run TestReleasedKeysAndCodesRemain -record $(RELEASE)
	$(in_lab) bin/e2e.test -test.v -test.run '^TestCompatCommands$$' -record $(RELEASE)

# A released commit, built by its own Makefile.
bin/release/%/bin/rove:
	@git cat-file -e '$*^{commit}' || { echo "This clone lacks the commit $*: run git fetch --unshallow" >&2; exit 1; }
	mkdir -p bin/release/$*
	git archive $* | tar -x -C bin/release/$*
	$(MAKE) -C bin/release/$* build VERSION=$*

# Upstream's own tests. A run goes on from the last one's bin/*-results.json, FOCUS selects some, and BACKEND is the pod network's.
conformance network-policy: lab-tools bin/upstream.test
	$(in_lab) bin/e2e.test -test.v -test.timeout 6h -test.run '(?i)^TestUpstream$(subst -,,$@)' -focus '$(FOCUS)' -backend '$(or $(BACKEND),vxlan)'

traefik-chart: lab-tools bin/traefik-$(TRAEFIK_CHART).tgz
	$(in_lab) bin/e2e.test -test.v -test.run '^TestUpstreamTraefikChart$$'

bin/traefik-%.tgz:
	curl --fail --silent --show-error --location --remove-on-error --output $@ https://traefik.github.io/charts/traefik/$(@F)

# The schedule is kept in bin/chaos-SEED.txt.
chaos: lab-tools bin/next/rove
	$(in_lab) bin/e2e.test -test.v -test.timeout 6h -test.run '^TestLongChaos$$' -seed '$(or $(SEED),1)' -faults '$(or $(FAULTS),10)'

bench: SHELL := bash -o pipefail
bench: lab-tools bin/kubeadm
	$(in_lab) bin/e2e.test -test.timeout 2h -test.run '^$$' -test.bench '$(or $(RUN),.)' -test.benchtime 3x | tee bin/bench.txt

# Draws the README's chart from the last "make bench".
chart:
	go run ./test/chart <bin/bench.txt >bin/chart.svg
	mv bin/chart.svg docs/beside-kubeadm.svg

demo: build
	scripts/packages run lab
	go build -o bin/ ./test/probe ./test/demo
	$(in_lab) bin/demo

# Each fuzz target for ten seconds. "make unit" runs only their seeds.
fuzz:
	grep -rHo --include '*_test.go' '^func Fuzz[A-Za-z]*' internal | while IFS=': ' read -r file _ target; do \
		go test -run '^$$' -fuzz "^$$target\$$" -fuzztime 10s -fuzzminimizetime 1x "./$$(dirname $$file)" || exit; done

reference:
	go test ./internal/config -run TestReferenceIsCurrent -update

lint: bin/golangci-lint
	go vet ./...
	bin/golangci-lint run
	cd test/tailnet && go vet . && ../../bin/golangci-lint run

bin/golangci-lint:
	GOBIN='$(CURDIR)/bin' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT)

bin/nfpm:
	GOBIN='$(CURDIR)/bin' $(HOST_GO) install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM)

# Packages that only a lab host unpacks: on this machine they would become its firewall, its resolver, or a part of its init system.
bin/openrc bin/firewalls bin/avahi bin/resolved:
	scripts/packages download $(@F) $(ARCH) $@.new
	mv $@.new $@

# A real S3 server.
bin/versitygw:
	GOBIN='$(CURDIR)/bin' go install github.com/versity/versitygw/cmd/versitygw@$(VERSITYGW)

# The real Tailscale, and a control server for it.
bin/tailnet: $(wildcard test/tailnet/*)
	go build -C test/tailnet -ldflags '-s -w' -o '$(CURDIR)/bin/' . tool

# Installs packages of conda-forge in bin/conda.
define conda
	@command -v micromamba >/dev/null || { echo "Install micromamba, which fetches $1" >&2; exit 1; }
	rm -rf bin/conda
	micromamba create --quiet --yes --prefix '$(CURDIR)/bin/conda' --override-channels --channel conda-forge $1
endef

# The lab has no registry, and makes Traefik's image from conda-forge's build.
bin/traefik:
	$(call conda,traefik=$(TRAEFIK))
	cp bin/conda/bin/traefik $@
	rm -rf bin/conda

# Stock programs for the lab's laptop.
bin/helm bin/k9s &:
	$(call conda,kubernetes-helm k9s)
	cp bin/conda/bin/helm bin/conda/bin/k9s bin/
	rm -rf bin/conda

# A copy of go.mod keeps the dependencies of upstream's other programs out of ours.
UPSTREAM := -mod=mod -modfile bin/upstream.mod -ldflags '$(UPSTREAM_LDFLAGS)'
bin/upstream.mod: go.mod
	mkdir -p bin
	cp go.sum bin/upstream.sum
	cp go.mod $@

# The benchmark's peer: the same modules as rove's, built as upstream's own programs.
bin/kubeadm: go.mod | bin/upstream.mod
	go build $(UPSTREAM) -o $@.new/ $(addprefix github.com/containerd/containerd/v2/cmd/,containerd ctr) \
		$(addprefix k8s.io/kubernetes/cmd/,kubeadm kubelet kube-proxy kube-apiserver kube-controller-manager kube-scheduler)
	go build $(UPSTREAM) -o $@.new/etcd go.etcd.io/etcd/server/v3
	rm -rf $@
	mv $@.new $@

# Upstream's end-to-end suite and its images' programs.
bin/upstream.test: go.mod | bin/upstream.mod
	scripts/packages upstream
	go build $(UPSTREAM) -o bin/ k8s.io/kubernetes/test/images/agnhost k8s.io/kubernetes/test/images/nonewprivs k8s.io/sample-apiserver
	go test $(UPSTREAM) -vet=off -c -o $@ k8s.io/kubernetes/test/e2e

clean:
	rm -rf bin dist lab-logs cmd/rove/packed/*.zst
