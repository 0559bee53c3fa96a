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
  CACHES: |
    ~/go/pkg/mod
    ~/.cache/go-build
    ~/.cache/golangci-lint
    ~/.cache/fabric-dra/*
    !~/.cache/fabric-dra/guest-disk-*

jobs:
  make:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          # The upgrade test builds the released commit.
          fetch-depth: 0
      # Its own cache has one key for both targets, and lacks the lab.
      - uses: actions/setup-go@v6
        with:
          # The version in go.mod is the oldest that will do, and govulncheck fails on its standard library.
          go-version: 1.26.x
          check-latest: true
          cache: false
      # The lab takes UCX and Open MPI from conda-forge.
      - uses: mamba-org/setup-micromamba@v2
      - id: cache
        uses: actions/cache/restore@v4
        with:
          path: ${{ env.CACHES }}
          key: ${{ env.TARGET }}--${{ hashFiles('**/go.sum', 'Dockerfile', 'hack/tools/**', 'hack/image/**', 'e2e/lab/**') }}
          restore-keys: ${{ env.TARGET }}--
      # As root, since the tests of a full disk and of moving a netdev skip for any other user.
      - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" make "$TARGET"
        timeout-minutes: 340
      - if: ${{ !cancelled() }}
        run: sudo chown --recursive "$USER" . ~/go ~/.cache
      # A failed run has built most of it too.
      - if: ${{ !cancelled() && steps.cache.outputs.cache-hit != 'true' }}
        uses: actions/cache/save@v4
        with:
          path: ${{ env.CACHES }}
          key: ${{ steps.cache.outputs.cache-primary-key }}
      - if: failure()
        uses: actions/upload-artifact@v6
        with:
          name: e2e-logs
          path: e2e-logs/
          if-no-files-found: ignore
