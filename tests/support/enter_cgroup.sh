#!/bin/sh
# Runs a command in a new cgroup, and removes that afterwards. It needs a mount namespace.
# usage: enter_cgroup.sh MOUNT_POINT TYPE OPTIONS PARENT/NAME COMMAND...
set -eu
point=$1 type=$2 options=$3 group=$4
shift 4

mount -t "$type" -o "$options" none "$point"
cd "$point"
mkdir -p "$group"
trap 'rmdir -p "$group"' EXIT
sh -c 'echo $$ > "$0/cgroup.procs" && exec "$@"' "$group" "$@"
