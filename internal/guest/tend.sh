# What orca does to volumes over SSH, with the functions of mount.sh.

# Prints three lines: what the folder is, the size of the file system, and where that is mounted.
inspect_volume() {
  disk=$(disk_of "${1:-none yet}") number=none size=0
  if [ -n "$disk" ]; then number=$(mountpoint -x "$disk") size=$(size_of "$disk"); fi
  if ! mountpoint -q "$2"; then
    # Docker makes empty folders by itself. A lost+found gives away another file system.
    data=
    if [ -e "$2" ]; then data=$(find -H "$2" \( ! -type d -o -name lost+found \) -print -quit); fi
    if [ -n "$data" ]; then echo occupied; else echo vacant; fi
  elif [ "$(mountpoint -d "$2")" = "$number" ]; then
    echo mounted
  else
    echo taken
  fi
  echo "$size"
  targets_of "$number" | head -n 1
}

# Prints where a device is mounted, with the octal escapes of the kernel.
targets_of() {
  awk -v number="$1" '$3 == number { print $5 }' /proc/self/mountinfo
}

grow_volume() {
  disk=$(disk_of "$1")
  fills "$disk" || resize2fs "$disk"
}

unmount_volume() {
  disk=$(disk_of "$1")
  if [ -z "$disk" ]; then return; fi
  number=$(mountpoint -x "$disk")
  targets_of "$number" | tac | while read -r target; do
    umount "$(printf %b "$(printf %s "$target" | sed 's/\\/\\0/g')")"
  done
  # A container has mounts of its own, which do not make ours busy.
  holder=$(grep -ls "^[0-9]* [0-9]* $number " /proc/[0-9]*/mountinfo | head -n 1)
  if [ -n "$holder" ]; then echo "the process ${holder%/*} still has it mounted" >&2; exit 1; fi
}
