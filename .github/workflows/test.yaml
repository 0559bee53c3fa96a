name: test

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
    inputs:
      target:
        description: The target of make
        type: choice
        options: [test, test-all]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

env:
  TARGET: ${{ inputs.target || (github.event_name == 'schedule' && 'test-all' || 'test') }}

jobs:
  make:
    runs-on: ubuntu-24.04
    timeout-minutes: 300
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          # The upgrade test builds the released commit.
          fetch-depth: 0
      # Its own cache has one key for both targets, and lacks the lab.
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
          cache: false
      # The lab takes UCX and Open MPI from conda-forge.
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/cache@v4
        with:
          path: |
            ~/go/pkg/mod
            ~/.cache/go-build
            ~/.cache/golangci-lint
            ~/.cache/fabric-dra/*
            !~/.cache/fabric-dra/guest-disk-*
          key: ${{ env.TARGET }}-${{ hashFiles('**/go.sum', 'Dockerfile', 'hack/tools/**', 'hack/image/**', 'e2e/lab/**') }}
          restore-keys: ${{ env.TARGET }}-
      - name: Let the lab make its namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: make "$TARGET"
      - if: failure()
        uses: actions/upload-artifact@v6
        with:
          name: e2e-logs
          path: e2e-logs/
          if-no-files-found: ignore
