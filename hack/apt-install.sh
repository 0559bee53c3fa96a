#!/usr/bin/env bash
# Usage: apt-install.sh PROGRAM [PACKAGE...]
# Installs Debian's package of a program and the further packages, if any is missing.
set -euo pipefail

has_packages() {
  # Elsewhere the packages have other names, and the program must stand for them.
  command -v dpkg-query >/dev/null || return 0
  for package; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || return 1
  done
}

command -v "$1" >/dev/null && has_packages "${@:2}" && exit
if ! command -v apt-get >/dev/null; then
  echo "$1 is needed; install it." >&2
  exit 1
fi
apt=(env DEBIAN_FRONTEND=noninteractive apt-get --quiet)
((EUID == 0)) || apt=(sudo "${apt[@]}")
"${apt[@]}" update || echo "Some package lists could not be updated; going on." >&2
"${apt[@]}" install --yes --no-install-recommends "$@"
