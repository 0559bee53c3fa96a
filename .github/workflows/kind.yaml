name: kind

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  e2e:
    runs-on: ubuntu-24.04
    # Longer than the suite's own limit, so that a hang still leaves logs.
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
          cache-dependency-path: |
            go.sum
            hack/tools/kind/go.sum
      # The runner has a kind of its own, whose version changes without notice.
      - name: Put the pinned kind on PATH
        run: |
          go build -modfile=hack/tools/kind/go.mod -o "$RUNNER_TEMP/bin/" sigs.k8s.io/kind
          echo "$RUNNER_TEMP/bin" >>"$GITHUB_PATH"
      - run: make e2e-kind
      - if: failure()
        uses: actions/upload-artifact@v6
        with:
          name: e2e-logs
          path: e2e-logs/
          if-no-files-found: ignore
