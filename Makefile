# One set of flags for build, vet, lint and test: with a second, Kubernetes is compiled a second time.
export CGO_ENABLED := 0
export GOFLAGS := $(shell go env GOFLAGS) -trimpath

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
KUBERNETES := $(shell awk '$$1 == "k8s.io/kubernetes" { print $$2 }' go.mod)
GOLANGCI_LINT := v2.15.0
VERSITYGW := v1.8.0
TRAEFIK := $(shell sed -n 's/.*traefik:v\(.*\)"/\1/p' internal/builtin/manifests/traefik.go)
KUBEADM := 1.34.3
NFPM := v2.48.0
PREFIX ?= /usr/local

# GOARCH selects the machine that rove is built for. Tools are always built for this one.
ARCH := $(shell GOARCH='$(GOARCH)' go env GOARCH)
HOST_GO := GOARCH= go
CROSS := $(filter-out $(shell go env GOHOSTARCH),$(ARCH))
TARGET_CC := $(if $(CROSS),$(if $(filter arm64,$(ARCH)),aarch64,x86_64)-linux-gnu-gcc,gcc)
SUDO := $(if $(filter 0,$(shell id -u)),,$(shell command -v sudo))

stamp = -X $1.gitVersion=$(KUBERNETES) -X $1.gitMajor=1 -X $1.gitMinor=$(word 2,$(subst ., ,$(KUBERNETES))) -X $1.gitCommit= -X $1.gitTreeState=clean
LDFLAGS := -s -w -X rove/internal/base/version.Rove=$(VERSION) -X rove/internal/base/version.Kubernetes=$(KUBERNETES) \
	$(call stamp,k8s.io/component-base/version) $(call stamp,k8s.io/client-go/pkg/version)

.PHONY: build install dist run test unit lab lab-long chaos conformance network-policy lint demo bench chart fuzz reference clean

build: bin/payload.$(ARCH)
	go build -ldflags '$(LDFLAGS)' -o bin/rove ./cmd/rove

# The programs that run once for each pod, which are packed into the binary.
bin/payload.$(ARCH): go.mod internal/host/payload/pack/main.go
	scripts/packages build $(addprefix cross-,$(CROSS))
	go mod download k8s.io/kubernetes
	rm -rf bin/payload bin/payload.*
	go build -ldflags '-s -w' -o bin/payload/ \
		github.com/containerd/containerd/v2/cmd/containerd-shim-runc-v2 sigs.k8s.io/cri-tools/cmd/crictl \
		$(addprefix github.com/containernetworking/plugins/plugins/,main/bridge main/loopback ipam/host-local meta/portmap)
	CGO_ENABLED=1 CC=$(TARGET_CC) go build -tags 'seccomp netgo osusergo' -ldflags '-s -w -linkmode external -extldflags -static' \
		-o bin/payload/ github.com/opencontainers/runc
	$(TARGET_CC) -Os -static -s -o bin/payload/pause "$$(go list -m -f '{{.Dir}}' k8s.io/kubernetes)/build/pause/linux/pause.c"
	$(HOST_GO) run ./internal/host/payload/pack bin/payload internal/host/payload/packed
	touch $@

install: build
	scripts/packages run
	$(SUDO) install -D -m 755 bin/rove '$(DESTDIR)$(PREFIX)/bin/rove'

dist: build bin/nfpm
	scripts/dist '$(VERSION)' $(ARCH)

run: build
	scripts/packages run
	$(SUDO) bin/rove server

test: unit lab

unit:
	go test ./internal/... ./test/imports ./test/chaos ./test/chart

# The lab needs root, so its tests are compiled first and only then run as root. RUN selects some of them.
# On cgroup v2 it also needs a cgroup to itself.
OWN_CGROUP := $(and $(wildcard /sys/fs/cgroup/cgroup.controllers),$(wildcard /run/systemd/system),systemd-run --quiet --scope -p Delegate=yes)
in_lab = $(SUDO) $(OWN_CGROUP) env CI='$(CI)' PATH="$$PATH:/usr/sbin:/sbin" ROVE_TEST_BIN='$(CURDIR)/bin' ROVE_TEST_LOGS='$(CURDIR)/lab-logs'

bin/e2e.test: build bin/versitygw bin/tailnet bin/traefik
	scripts/packages run lab test
	go build -ldflags '$(LDFLAGS)' -o bin/ ./test/probe ./test/race ./test/crowd k8s.io/kubernetes/cmd/kubectl
	go test -c -o $@ ./test/e2e

lab: bin/e2e.test
	$(in_lab) bin/e2e.test -test.v -test.timeout 60m -test.run '$(RUN)' -test.skip '^Test(Long|Upstream)'

lab-long: bin/e2e.test dist
	go build -ldflags '$(LDFLAGS) -X rove/internal/base/version.Rove=v999.0.0' -o bin/next/rove ./cmd/rove
	$(in_lab) bin/e2e.test -test.v -test.timeout 60m -test.run '$(or $(RUN),^TestLong)'

# Upstream's own tests. A run goes on from the last one's bin/*-results.json, and FOCUS selects some.
conformance network-policy: bin/e2e.test bin/upstream.test
	$(in_lab) bin/e2e.test -test.v -test.timeout 6h -test.run '(?i)^TestUpstream$(subst -,,$@)' -focus '$(FOCUS)'

# The schedule is kept in bin/chaos-SEED.txt.
chaos: bin/e2e.test
	$(in_lab) bin/e2e.test -test.v -test.timeout 3h -test.run '^TestChaos$$' -seed '$(or $(SEED),1)' -faults '$(or $(FAULTS),10)'

bench: SHELL := bash -o pipefail
bench: bin/e2e.test bin/kubeadm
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
		go test -run '^$$' -fuzz "^$$target\$$" -fuzztime 10s "./$$(dirname $$file)" || exit; done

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

# The benchmark's peer. Its etcd and containerd are the versions that rove has, built as programs of their own.
bin/kubeadm:
	$(call conda,kubernetes-server=$(KUBEADM) kubernetes-node=$(KUBEADM))
	go build -ldflags '-s -w' -o bin/conda/bin/ $(addprefix github.com/containerd/containerd/v2/cmd/,containerd ctr)
	go build -ldflags '-s -w' -o bin/conda/bin/etcd go.etcd.io/etcd/server/v3
	mv bin/conda/bin $@
	rm -rf bin/conda

# Upstream's end-to-end suite and its images' programs. A copy of go.mod keeps their dependencies out of ours.
bin/upstream.test: go.mod
	scripts/packages upstream
	cp go.mod bin/upstream.mod && cp go.sum bin/upstream.sum
	go build -mod=mod -modfile bin/upstream.mod -ldflags '-s -w' -o bin/ \
		k8s.io/kubernetes/test/images/agnhost k8s.io/kubernetes/test/images/nonewprivs k8s.io/sample-apiserver
	go test -mod=mod -modfile bin/upstream.mod -vet=off -ldflags '$(LDFLAGS)' -c -o $@ k8s.io/kubernetes/test/e2e

clean:
	rm -rf bin dist lab-logs internal/host/payload/packed/*.zst
