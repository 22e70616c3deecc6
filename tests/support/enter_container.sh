#!/bin/sh
# What a container runtime does, as the first process of new pid and mount namespaces.
# usage: enter_container.sh DIRECTORY OTP rw|ro COMMAND...
set -eu
directory=$1 otp=$2 access=$3
shift 3

cd "$directory"
mount -t overlay overlay -o lowerdir=image,upperdir=changes,workdir=work root
cd root
for shared in usr etc dev; do mount --rbind "/$shared" "$shared"; done
mount --bind "$otp" opt/otp
mount -t proc proc proc
pivot_root . mnt
umount --lazy /mnt
mount -o "remount,bind,$access" /
exec "$@"
