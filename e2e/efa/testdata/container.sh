#!/bin/sh
# Usage: container.sh ROOT PROGRAMS SYS DEV STATE COMMAND...
# Runs a command in the image's root, read-only and with no capability, as the operator runs the probe.
# Start it as root in new mount, network and PID namespaces.
set -eu
root=$1

mount --make-rprivate /
mount --bind "$root" "$root"
mount -o remount,bind,ro "$root"
mount --bind "$2" "$root/usr/local/bin"
mount --bind "$3" "$root/sys"
mount --bind "$4" "$root/dev"
mount --bind "$5" "$root/run"
mount --bind /dev/null "$root/dev/null"
mount -t proc proc "$root/proc"
shift 5

chroot "$root" ip link set lo up
exec chroot "$root" setpriv --bounding-set=-all --inh-caps=-all \
  env LD_PRELOAD=/usr/local/bin/standin.so STANDIN_STATE=/run "$@"
