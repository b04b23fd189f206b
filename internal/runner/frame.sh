# Usage: sh run once|now|timer [ID]
# The caller holds the lock, and has made this the leader of a process group.
why=$1 started=$(date +%s)
id=${2:-timer-$started}
cd "$dir" || exit
umask 077

# A reader sees the old line or the new one, also after a loss of power.
record() {
	echo "1 $id $fingerprint $started $(date +%s) $1 $2" >last.new
	sync last.new 2>/dev/null
	mv last.new last
}

finish() {
	trap '' TERM INT HUP ALRM
	kill 0
	case $1 in timed-out | cut-off) docker stop -t 10 "$container" >/dev/null 2>&1 ;; esac
	tidy 2>>errors
	if [ "$1" = succeeded ] && ! grep -qsx "$fingerprint" succeeded; then
		echo "$fingerprint" >>succeeded
		sync succeeded 2>/dev/null
	fi
	record "$1" "$2"
	exit "$2"
}

# It waits a little, for a service that is only being replaced or is still booting.
is_up() {
	tries=30
	until [ -n "$(docker ps --quiet --filter "name=$1")" ]; do
		[ $((tries -= 1)) -gt 0 ] || return
		sleep 1
	done
}

if [ "$why" = once ] && grep -qsx "$fingerprint" succeeded; then
	exit
fi
if [ "$why" = timer ] && ! services_are_up; then
	record skipped 0
	exit
fi

trap 'finish timed-out 124' ALRM
trap 'finish cut-off 143' TERM INT HUP
: >errors
record running 0
(sleep "$timeout" && kill -ALRM $$) &
(
	set -e
	# This also ends a container that has outlived its run.
	docker rm --force --volumes "$container" >/dev/null 2>&1 || true
	work
) 2>>errors &
wait $!
status=$?
[ $status -ne 0 ] || finish succeeded 0
finish failed $status
