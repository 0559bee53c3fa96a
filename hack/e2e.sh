#!/usr/bin/env bash
# Runs the e2e suite in a lab that has just booted: once with the optional feature gates, and
# the readings that depend on them once without. Arguments go to the first run.
set -euo pipefail
cd "$(dirname "$0")/.."

FABRIC_E2E_GATES=on bin/e2e.test -test.timeout=40m "$@"
echo
bin/lab gates off
FABRIC_E2E_GATES=off bin/e2e.test -test.timeout=20m -test.run='TestCluster/reading_[67]'
