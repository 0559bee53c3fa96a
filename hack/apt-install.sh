#!/usr/bin/env bash
# Usage: apt-install.sh PROGRAM [PACKAGE...]
# Installs Debian's package of a program that is missing, and the further packages with it.
set -euo pipefail

command -v "$1" >/dev/null && exit
if ! command -v apt-get >/dev/null; then
  echo "$1 is needed; install it." >&2
  exit 1
fi
apt=(env DEBIAN_FRONTEND=noninteractive apt-get --quiet)
((EUID == 0)) || apt=(sudo "${apt[@]}")
"${apt[@]}" update || echo "Some package lists could not be updated; going on." >&2
"${apt[@]}" install --yes --no-install-recommends "$@"
