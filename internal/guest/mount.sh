#!/bin/sh
# Mounts this server's volumes. Docker does not start unless this succeeds.
set -eu

# A disk's serial number is the volume's ID, which virtio cuts to 20 characters.
disk_of() {
  find /dev/disk/by-id -name "*$(printf %.20s "$1")*" ! -name '*-part*' -print -quit 2>/dev/null || true
}

# Prints the MiB of a file system that resize2fs can grow, and else 0.
size_of() {
  dumpe2fs -h "$1" 2>/dev/null | awk '/^Block count:/ { n = $3 } /^Block size:/ { size = $3 } END { printf "%d\n", n * size / 1048576 }'
}

# A file system may leave out the last few blocks, but a volume grows by whole GiB.
fills() {
  size=$(size_of "$1")
  [ "$size" = 0 ] || [ $(($(blockdev --getsize64 "$1") / 1048576 - size)) -lt 512 ]
}

mount_volume() (
  # A boot and an apply may both be at it. Any folder will do as their lock.
  exec 9</dev
  flock 9
  if mountpoint -q "$2"; then return; fi
  tries=0
  until disk=$(disk_of "$1") && [ -n "$disk" ]; do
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
  if fills "$disk" || resize2fs "$disk"; then return; fi
  # Not every kernel grows what is mounted. The other way needs a check first, which is slow.
  umount "$2"
  { e2fsck -fp "$disk" || [ $? = 1 ]; } && resize2fs "$disk" || echo "volume $1 has not grown" >&2
  # The data is served even so. It is the apply that fails.
  mount "$disk" "$2"
)

