#!/bin/sh
# Mounts this server's volumes. Docker does not start unless this succeeds.
set -eu

mount_volume() {
  if mountpoint -q "$2"; then return; fi
  # A disk's serial number is the volume's ID, which virtio cuts to 20 characters.
  serial=$(printf %.20s "$1")
  tries=0
  until disk=$(find /dev/disk/by-id -name "*$serial*" ! -name '*-part*' -print -quit) && [ -n "$disk" ]; do
    tries=$((tries + 1))
    if [ "$tries" -ge 120 ]; then echo "volume $1 is not attached" >&2; exit 1; fi
    sleep 1
  done
  # Status 2 is blank or unreadable, so a disk must be read before it is formatted.
  status=0
  blkid -p "$disk" >/dev/null || status=$?
  if [ "$status" = 2 ]; then
    head -c 1048576 "$disk" >/dev/null
    mkfs.ext4 -q "$disk"
  fi
  mkdir -p "$2"
  mount "$disk" "$2"
  # The volume may have grown.
  resize2fs "$disk" || true
}

