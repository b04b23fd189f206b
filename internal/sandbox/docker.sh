#!/bin/sh
# Stands in for docker in the sandbox of a local environment. It starts nothing.
for container; do :; done
fails() { [ -e "${0%/*}/$container.fails" ]; }
case $1 in
create) cat >/dev/null ;;
logs) echo "a simulated container runs" && if fails; then echo "it has been told to fail"; fi ;;
wait) if fails; then echo 1; else echo 0; fi ;;
network | start | stop | rm | ps) ;;
*) echo "docker $1 is not simulated" >&2 && exit 1 ;;
esac
