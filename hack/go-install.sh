#!/usr/bin/env bash
# Installs the plugin with `go install` from a local git repository of this working tree, and runs it.
set -euo pipefail
cd "$(dirname "$0")/.."

checkout=$PWD
module=$(go list -m)
# No file holds this version, so the program can only have it from Go.
tag=v0.0.1-go-install
scratch=$(mktemp -d)
trap 'chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT

go mod download
# A module cache of its own keeps the made-up version out of the real one, which serves the
# dependencies. With -trimpath, the build cache of `make dist` serves too.
GOPROXY=file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)
export GOPROXY GOMODCACHE=$scratch/modules GOBIN=$scratch/bin GOPRIVATE=$module GIT_CONFIG_GLOBAL=$scratch/gitconfig
git config --global "url.file://$scratch/origin.insteadOf" "https://$module"
git config --global user.name test
git config --global user.email test@example.com

git init --quiet --bare --initial-branch=main "$scratch/origin"
origin=(git --git-dir="$scratch/origin" --work-tree="$checkout")
"${origin[@]}" add --all
"${origin[@]}" commit --quiet --message="The working tree"
"${origin[@]}" tag "$tag"

cd "$scratch"
go install -trimpath "$module/cmd/kubectl-fabric@latest"
bin/kubectl-fabric --version | tee version
if ! grep --quiet --fixed-strings "$tag" version; then
  echo "The installed plugin does not report $tag." >&2
  exit 1
fi
bin/kubectl-fabric render -f "$checkout/deployments/examples/kvcache-backend.yaml" >rendered
if ! grep --quiet '^ *kind: DaemonSet$' rendered; then
  echo "The installed plugin rendered no DaemonSet for the example backend." >&2
  exit 1
fi
echo "go install gave a working plugin."
