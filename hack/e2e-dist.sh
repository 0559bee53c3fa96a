#!/usr/bin/env bash
# Installs the image and the chart of dist/ into the running lab, from outside the checkout,
# makes a transfer with the packed plugin, and uninstalls. It needs bin/lab and bin/toolpath.
set -euo pipefail
cd "$(dirname "$0")/.."

fail() {
  echo "e2e-dist: $*" >&2
  exit 1
}

checkout=$PWD
state=$(realpath -m "${FABRIC_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/fabric-dra}/lab")
export KUBECONFIG=$state/kubeconfig
[[ -f $KUBECONFIG ]] || fail "no lab is running; run \`make lab-up\`, or \`make e2e-dist\`"
[[ -f dist/SHA256SUMS ]] || fail "there is no release in dist/; run \`make dist\`"
helm=$(bin/toolpath helm)
kubectl=$(bin/toolpath kubectl)
nodes=(node-1 node-2)

drivers=$("$kubectl" get daemonsets --all-namespaces --selector=app.kubernetes.io/name=fabric-dra --output=name)
[[ -z $drivers ]] || fail "the lab has fabric-dra already; uninstall it first"

scratch=$(mktemp -d)
installed=false
clean_up() {
  local status=$?
  if $installed; then
    ((status == 0)) || "$kubectl" describe pods --namespace=kube-system --selector=app.kubernetes.io/name=fabric-dra || true
    "$helm" uninstall fabric-dra --namespace=kube-system --ignore-not-found --wait || status=1
    # Helm keeps them, and would refuse them to a release of another name.
    "$kubectl" delete crd kvcachebackends.fabric-dra.io modeldeployments.fabric-dra.io --ignore-not-found --wait=false || status=1
  fi
  rm -rf "$scratch" "$state"/node-*/dist.tar
  exit "$status"
}
trap clean_up EXIT

cp dist/* "$scratch"
cd "$scratch"
sha256sum --check --quiet SHA256SUMS
tar --extract --file kubectl-fabric-*-linux-amd64.tar.gz
./kubectl-fabric --version
image=$(tar --extract --to-stdout --file fabric-dra-*.oci.tar index.json | sed -n 's/.*"io.containerd.image.name": *"\([^"]*\)".*/\1/p')

for node in "${nodes[@]}"; do
  echo "Importing $image into $node ..."
  cp fabric-dra-*.oci.tar "$state/$node/dist.tar"
  (cd "$checkout" && bin/lab exec "$node" 'ctr --namespace k8s.io images import --local /lab/dist.tar')
done

# No image is named here: the packaged chart must know it.
installed=true
"$helm" install fabric-dra ./fabric-dra-"$(sed -n 's/^  version: v//p' fabric.yaml)".tgz \
  --namespace=kube-system --take-ownership --wait --timeout=10m
deadline=$((SECONDS + 300))
for node in "${nodes[@]}"; do
  until [[ -n $("$kubectl" get resourceslices --field-selector="spec.driver=fabric-dra.io,spec.nodeName=$node" --output=name) ]]; do
    ((SECONDS < deadline)) || fail "the driver on $node published nothing in 5 minutes"
    sleep 1
  done
done
./kubectl-fabric check --image "$image" --seconds 1
echo "The release installed and made a transfer."
