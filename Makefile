TAGS := $(shell sed -n 's/^ARG TAGS=//p' Dockerfile)
# Every set of tags, and cgo, would compile the dependencies once more. Only the race detector gets its own copy.
export CGO_ENABLED := 0
export GOFLAGS := $(shell go env GOFLAGS) -tags=$(TAGS)

version := $(shell sed -n 's/^appVersion: //p' deployments/helm/fabric-dra/Chart.yaml)

# The version that `integration` and the lab run: 1.34, 1.37, or another whose programs are on PATH.
KUBERNETES ?= 1.34
export FABRIC_KUBERNETES := $(KUBERNETES)
IMAGE ?= localhost/fabric-dra:$(version)
PLATFORMS ?= linux/amd64,linux/arm64
# The plugin is built for each of these; the other programs and the image for those of Linux.
DIST_PLATFORMS ?= $(PLATFORMS),darwin/amd64,darwin/arm64,windows/amd64
# Where you will serve the files of dist/, for the krew manifest.
DIST_URL ?=
# LAB_FLAGS=--kvm is much faster where KVM works; it is never assumed.
LAB_FLAGS ?=
# For the suite on kind, such as -test.run=TestFake. hack/kind.sh lists its other variables.
KIND_TEST_FLAGS ?=
SOAK ?= 10m
# Such as --only=prepare,hook; --help lists the others.
BENCH_FLAGS ?=

.DEFAULT_GOAL := help
.NOTPARALLEL:
.PHONY: help demo test test-all lint verify unit integration e2e e2e-cluster build image generate lab-up lab-down bin/lab bin/e2e.test
.PHONY: addons bench bench-lab e2e-long soak demo-kind e2e-kind bin/toolpath vuln dist e2e-dist go-install

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: bin/lab bin/e2e.test ## Boot the lab, install the chart and show what Pods get
	@bin/lab run --gates=false $(LAB_FLAGS) -- bin/e2e.test -test.timeout=30m -test.run=TestCore/running/reading

demo-kind: bin/e2e.test bin/toolpath ## Show what Pods get of fake adapters on kind, and leave the cluster running
	@IMAGE='$(IMAGE)' hack/kind.sh demo $(KIND_TEST_FLAGS)

test: verify lint vuln integration e2e ## Run what CI runs: the checks, tiers 1 and 2, and the core of tier 3

test-all: ## Run every test, on the oldest and the newest Kubernetes
	$(MAKE) KUBERNETES=1.34 test addons e2e-long
	$(MAKE) KUBERNETES=1.37 integration addons e2e e2e-long
	$(MAKE) SOAK=1m DIST_PLATFORMS=linux/amd64 soak e2e-dist

lint: bin/toolpath ## Run go vet, golangci-lint and shellcheck
	go vet ./...
	"$$(bin/toolpath golangci-lint)" run
	@hack/apt-install.sh shellcheck
	shellcheck .ci/run $$(find e2e hack -name '*.sh')

vuln: ## Run govulncheck, if its database can be reached
	@hack/apt-install.sh curl ca-certificates
	hack/vuln.sh

verify: ## Fail if generated files or go.mod are stale
	hack/verify.sh

unit: ## Run tier 1: the tests that need no API server
	go test -short ./...

integration: ## Run tiers 1 and 2, with a real control plane, under the race detector
	@hack/apt-install.sh gcc libc6-dev
	CGO_ENABLED=1 go test -race -vet=off -count=1 -timeout=30m ./...

addons: ## Run tier 2 with the real LeaderWorkerSet and Kueue
	FABRIC_ADDONS=1 go test -count=1 -timeout=60m -run=TestWithAddons ./e2e/controlplane

e2e: bin/lab bin/e2e.test ## Run the core of tier 3 in a fresh lab
	bin/lab run $(LAB_FLAGS) -- bin/e2e.test -test.v -test.timeout=60m -test.run=TestCore

e2e-long: bin/lab bin/e2e.test ## Run the rest of tier 3, and then a lab with another kernel, runtime and gates
	bin/lab run --released $(LAB_FLAGS) -- bin/e2e.test -test.v -test.timeout=120m -test.skip=TestCore
	bin/lab run --variants --gates=false $(LAB_FLAGS) -- bin/e2e.test -test.v -test.timeout=30m -test.run=TestVariants

e2e-dist: dist go-install bin/lab bin/toolpath ## Install dist/ into a fresh lab, from outside the checkout, and make a transfer
	bin/lab run $(LAB_FLAGS) -- hack/e2e-dist.sh

go-install: ## Check that `go install` of the plugin works, from a local git repository
	hack/go-install.sh

soak: ## Run the model test and then the real driver for SOAK each, and fail if memory, goroutines or descriptors grow
	FABRIC_SOAK=$(SOAK) go test -count=1 -timeout=0 -v -p=1 -run='TestModel|TestSoak' ./driver/internal/claims ./driver

bench: ## Measure the real programs against a real API server, and write bench.json
	go build -ldflags='-s -w' -o bin/bench/ ./bench/... ./cmd/fabric-driver ./cmd/fabric-hook ./cmd/fabric-operator ./cmd/kubectl-fabric
	bin/bench/bench $(BENCH_FLAGS)

bench-lab: bin/lab bin/e2e.test ## Compare a Pod's start and its bandwidth with and without a claim, in a fresh lab
	bin/lab run $(LAB_FLAGS) -- bin/e2e.test -test.timeout=30m -test.run=TestCost -cost

e2e-kind: bin/e2e.test ## Run the e2e suite in a fresh kind cluster, with Docker or Podman
	IMAGE='$(IMAGE)' hack/kind.sh e2e $(KIND_TEST_FLAGS)

e2e-cluster: bin/e2e.test ## Run the e2e suite on the current kubeconfig's cluster, with IMAGE
	FABRIC_E2E_IMAGE='$(IMAGE)' bin/e2e.test -test.v -test.timeout=60m

build: ## Build the programs into bin/
	go build -o bin/ ./cmd/...

image: ## Build IMAGE for PLATFORMS with Docker, and push it
	docker buildx build --platform='$(PLATFORMS)' --build-arg=VERSION=v$(version) --tag='$(IMAGE)' --push .

dist: ## Build a release of IMAGE for DIST_PLATFORMS into dist/, without a container engine
	@hack/apt-install.sh mmdebstrap debian-archive-keyring uidmap
	go run ./hack/dist -image='$(IMAGE)' -platforms='$(DIST_PLATFORMS)' -url='$(DIST_URL)'

generate: ## Rewrite the generated files
	go tool -modfile=hack/tools/controller-gen/go.mod controller-gen object crd paths=./api/... \
	  output:crd:dir=internal/operator/admission/crds
	go run ./hack/genchart
	go run ./hack/gendocs

lab-up: bin/lab ## Boot the lab and leave it running
	@bin/lab up $(LAB_FLAGS)

lab-down: bin/lab ## End the lab
	@bin/lab down

bin/lab:
	go build -o $@ ./e2e/lab

bin/e2e.test:
	go test -c -vet=off -o $@ ./e2e

bin/toolpath:
	go build -o $@ ./hack/toolpath
