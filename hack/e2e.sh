#!/usr/bin/env bash
# Runs the e2e suite in a lab that has booted without the optional feature gates: first the
# reading that depends on them, and then everything with them. Arguments go to the second run.
set -euo pipefail
cd "$(dirname "$0")/.."

FABRIC_E2E_GATES=off bin/e2e.test -test.timeout=20m -test.run='TestDriver/reading_6'
echo
bin/lab gates on
FABRIC_E2E_GATES=on bin/e2e.test -test.timeout=60m "$@"
