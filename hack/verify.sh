#!/usr/bin/env bash
# Fails if `make generate` would change a file.
set -euo pipefail
cd "$(dirname "$0")/.."

copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
generated=(api deployments docs internal)
cp -R "${generated[@]}" "$copy"
make --no-print-directory generate

for dir in "${generated[@]}"; do
  if ! diff -ru "$copy/$dir" "$dir"; then
    echo "Generated files were stale and have been rewritten; commit them." >&2
    exit 1
  fi
done
go mod tidy -diff
