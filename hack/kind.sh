#!/usr/bin/env bash
# Runs the e2e suite on a one-node kind cluster, through `make e2e-kind` or `make demo-kind`.
# It keeps to bash 3.2, which is what macOS has.
set -euo pipefail
cd "$(dirname "$0")/.."

usage() {
  cat >&2 <<'END'
Usage: kind.sh e2e [TEST FLAG...]    run the suite in a new cluster, and delete that
       kind.sh demo [TEST FLAG...]   show what Pods get, and leave a cluster with fake adapters
       kind.sh delete                delete the demo's cluster, or KIND_NAME

  IMAGE               the name and tag of the driver's image
  KIND_IMAGE_ARCHIVE  an archive that holds IMAGE, in place of a build of the Dockerfile
  KIND_NODE_IMAGE     the node's image, with Kubernetes 1.34 or newer
  KIND_ENGINE         docker or podman; by default the first that answers
  KIND_NAME           the cluster's name; by default fabric-dra-e2e or fabric-dra-demo
  KIND_CONFIG         kind's configuration, in place of hack/kind.yaml
  KIND_WAIT           how long the node, and the demo's release, may take to be ready; by default 5m
END
  exit 2
}

mode=${1:-}
case $mode in
  e2e) name=${KIND_NAME:-fabric-dra-e2e} ;;
  demo | delete) name=${KIND_NAME:-fabric-dra-demo} ;;
  *) usage ;;
esac
shift

image=${IMAGE:-localhost/fabric-dra:$(sed -n 's/^appVersion: //p' deployments/helm/fabric-dra/Chart.yaml)}
archive=${KIND_IMAGE_ARCHIVE:-}
# The lab's version of Kubernetes, whatever the default of this kind is.
node_image=${KIND_NODE_IMAGE:-kindest/node:v1.34.3@sha256:08497ee19eace7b4b5348db5c6a1591d7752b164530a36f855cb0f2bdcbadd48}
config=${KIND_CONFIG:-hack/kind.yaml}
wait=${KIND_WAIT:-5m}
logs=${FABRIC_E2E_LOGS:-e2e-logs}/kind
# Set for every command, since kind also edits the kubeconfig when it deletes a cluster.
export KUBECONFIG=$PWD/bin/kind-$name.kubeconfig

scratch=
owned=false
interrupted=false

die() {
  echo "$*" >&2
  exit 1
}

kind() {
  if type -P kind >/dev/null; then
    command kind "$@"
  else
    go tool -modfile=hack/tools/kind/go.mod kind "$@"
  fi
}

choose_engine() {
  local wanted=${KIND_ENGINE:-${KIND_EXPERIMENTAL_PROVIDER:-}} reasons='' reason
  case $wanted in
    '' | docker | podman) ;;
    *) die "The engine \"$wanted\" is not supported; set KIND_ENGINE to docker or podman." ;;
  esac
  for engine in ${wanted:-docker podman}; do
    if ! command -v "$engine" >/dev/null; then
      reason="not on PATH"
    elif [[ $engine == docker && $(docker --version 2>/dev/null) == podman* ]]; then
      reason="another name for podman"
    elif reason=$("$engine" ps 2>&1 >/dev/null); then
      # Left to itself, kind takes Docker's client even if no daemon runs.
      export KIND_EXPERIMENTAL_PROVIDER=$engine
      return
    fi
    reasons+=$'\n'"  $engine: $reason"
  done
  die "kind needs a container engine, and none answers; install or start Docker or Podman.$reasons"
}

check_settings() {
  [[ ${image##*/} == *:?* && $image != *@* ]] || die "IMAGE is \"$image\", but needs a tag and no digest."
  [[ -z $archive || -f $archive ]] || die "KIND_IMAGE_ARCHIVE names $archive, which is not a file."
  [[ -f $config ]] || die "KIND_CONFIG names $config, which is not a file."
}

how_to_delete() { printf 'KIND_ENGINE=%s KIND_NAME=%q hack/kind.sh delete' "$engine" "$name"; }

refuse_existing() {
  local clusters
  clusters=$(kind get clusters --quiet) || die "kind could not list the clusters of $engine."
  if grep -qxF -- "$name" <<<"$clusters"; then
    die "A kind cluster named $name exists; set KIND_NAME to another name, or delete it: $(how_to_delete)"
  fi
}

build_image() {
  scratch=$(mktemp -d)
  archive=$scratch/image.tar
  "$engine" build --tag "$image" .
  # Through an archive, since `kind load docker-image` works only with Docker.
  "$engine" save --output "$archive" "$image"
}

create_cluster() {
  # Again, since a build takes minutes, and from here on a cluster of this name gets deleted.
  refuse_existing
  owned=true
  # --retain keeps a node that failed, for its logs.
  kind create cluster --name "$name" --config "$config" --image "$node_image" --wait "$wait" --retain
  echo "Loading $image ..."
  kind load image-archive --name "$name" "$archive"
  "$engine" exec "$name-control-plane" crictl inspecti "$image" >/dev/null ||
    die "The node has no image $image after loading $archive; set IMAGE to the full name that the archive holds."
}

delete_cluster() {
  local output
  # Captured, since after Ctrl-C on a pipeline a write would end kind halfway.
  if ! output=$(kind delete cluster --name "$name" 2>&1); then
    printf '%s\nThe cluster %s is left; try again: %s\n' "$output" "$name" "$(how_to_delete)" >&2
    return 1
  fi
  rm -f "$KUBECONFIG"
}

run_suite() { FABRIC_E2E_IMAGE=$image bin/e2e.test -test.timeout=60m "$@"; }

install_demo() {
  local helm kubectl
  helm=$(bin/toolpath helm)
  kubectl=$(bin/toolpath kubectl)
  printf '\nInstalling the chart with fake adapters, to stay ...\n'
  # The suite's release has left the CRDs.
  "$helm" install fabric-dra deployments/helm/fabric-dra --namespace kube-system --take-ownership --wait --timeout "$wait" \
    --set fake.profile=dgx-h100 --set-string "image.repository=${image%:*},image.tag=${image##*:}" >/dev/null
  cat <<END

The cluster $name is running, with the fake adapters of a DGX H100. To use it:

  export KUBECONFIG=$(printf %q "$KUBECONFIG")
  alias kubectl=$(printf %q "$(printf %q "$kubectl")") helm=$(printf %q "$(printf %q "$helm")")
  kubectl get resourceslices,deviceclasses

To delete it:

  $(how_to_delete)
END
}

finish() {
  local status=$?
  set +e
  # A second Ctrl-C must not leave half a cluster.
  trap '' HUP INT TERM PIPE
  [[ -z $scratch ]] || rm -rf "$scratch"
  if $owned; then
    if ((status != 0)) && ! $interrupted; then
      echo "Saving kind's logs in $logs ..." >&2
      rm -rf "$logs"
      kind export logs --name "$name" "$logs" >/dev/null
    fi
    echo "Deleting the cluster $name ..." >&2
    delete_cluster || ((status != 0)) || status=1
  fi
  exit "$status"
}

if [[ $mode == delete ]]; then
  (($# == 0)) || usage
  choose_engine
  delete_cluster
  exit
fi

trap finish EXIT
trap 'interrupted=true; exit 129' HUP
trap 'interrupted=true; exit 130' INT
trap 'interrupted=true; exit 143' TERM

check_settings
choose_engine
refuse_existing
[[ -n $archive ]] || build_image
create_cluster
if [[ $mode == e2e ]]; then
  run_suite -test.v "$@"
else
  run_suite -test.run=TestFake/reading "$@"
  install_demo
  owned=false
fi
