// The projects whose CRDs hack/checkdocs installs. Nothing imports them, so `go mod tidy` would drop them.
module github.com/fabric-dra/fabric-dra/hack/tools/crds

go 1.26.0

require (
	github.com/kubeflow/mpi-operator v0.8.2
	sigs.k8s.io/kueue v0.17.8
	sigs.k8s.io/lws v0.10.0
)
