#!/usr/bin/env bash
# Usage: [VULN_DB=URL] vuln.sh [PACKAGE...]
# Runs govulncheck, or says that it was skipped where its database cannot be reached.
set -euo pipefail
cd "$(dirname "$0")/.."

db=${VULN_DB:-https://vuln.go.dev}
# A missing curl must not pass for a missing network.
curl --version >/dev/null
if ! cause=$(curl --fail --silent --show-error --location --max-time 20 --output /dev/null "$db/index/db.json" 2>&1); then
  echo "govulncheck was SKIPPED, and nothing was checked: $db cannot be reached ($cause). Set VULN_DB to use a mirror." >&2
  exit
fi
go tool -modfile=hack/tools/govulncheck/go.mod govulncheck -db "$db" "${@:-./...}"
