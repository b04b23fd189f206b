#!/bin/sh
# Gives Docker the MTU of this server's network, unless it has settings already.
# Docker assumes 1500, and on a smaller network its containers' large packets vanish.
set -eu

settings=${1:-/etc/docker/daemon.json}
if [ -e "$settings" ]; then exit; fi
device=$(ip route show default | sed -n '1s/.* dev \([^ ]*\).*/\1/p')
if [ -z "$device" ]; then exit; fi
mtu=$(ip link show dev "$device" | sed -n '1s/.* mtu \([0-9]*\).*/\1/p')
if [ "$mtu" -ge 1500 ]; then exit; fi

# "mtu" is for docker0 alone. The key for other bridges keeps a Docker before 24 from starting.
others=
if [ "$(dockerd --version | sed 's/[^0-9]*\([0-9]*\).*/\1/')" -ge 24 ]; then
  others=", \"default-network-opts\": {\"bridge\": {\"com.docker.network.driver.mtu\": \"$mtu\"}}"
fi
mkdir -p "${settings%/*}"
echo "{\"mtu\": $mtu$others}" >"$settings.new"
mv "$settings.new" "$settings"
