# A scratch container is a service's own, with no network, on data that is not in use.
# The caller has defined `create`, which makes the container $container, and `is_ready`, `dump` and `load` for the one in $at.

clear_away() {
	docker rm --force --volumes "$container" "$container.scratch" "$container.former" >/dev/null 2>&1 || true
}

# begin starts afresh, whatever a run that was killed has left.
begin() {
	clear_away
	lock
	each drop_new
	each make_new
}

# start_scratch FUNCTION NAME returns once it is healthy.
start_scratch() {
	at=$container.$2
	(container=$at && "$1")
	docker start "$at" >/dev/null
	deadline=$(($(date +%s) + timeout))
	while :; do
		# shellcheck disable=SC2046
		set -- $(docker inspect --format '{{.State.Running}} {{.State.Pid}} {{if .State.Health}}{{.State.Health.Status}}{{end}}' "$at")
		pid=$2
		[ "$1" = true ] || fail "its container has exited on this data:$(last_words)"
		if [ "${3:-healthy}" = healthy ] && is_ready </dev/null >/dev/null 2>&1; then return; fi
		[ "$(date +%s)" -lt "$deadline" ] || fail "its container is not healthy on this data after $timeout s:$(last_words)"
		sleep 0.5
	done
}

last_words() { echo && docker logs --tail 20 "$at" 2>&1; }

# Only a database that has shut down in good order has all of its data in its files. Another
# program may heed no signal, and is given what the controller gives it. A check has no use for the files.
stop_scratch() {
	if [ "$stage" = check ]; then
		return
	elif [ "$method" = command ]; then
		docker stop -t 30 "$1" >/dev/null
	else
		docker stop -t 600 "$1" >/dev/null
		[ "$(docker inspect --format '{{.State.ExitCode}}' "$1")" != 137 ] || fail "its container would not stop in good order"
	fi
	docker rm --volumes "$1" >/dev/null
}

# load_from COMMAND... fills the new volume with what that prints.
load_from() {
	start_scratch create scratch
	rm -f "$dir/failed"
	{ "$@" || touch "$dir/failed"; } | load >/dev/null || fail "the dump could not be loaded"
	[ ! -e "$dir/failed" ] || fail "the dump could not be read to its end"
	stop_scratch "$at"
}

# It has today's variables. If PGDATA leads it past the data, it makes a new database, and says so.
dump_former() {
	if docker logs "$container.former" 2>&1 | grep -q 'database cluster will be initialized'; then
		echo "orca: the old version has not found its data: leave PGDATA as it was" >&2
		return 1
	fi
	(at=$container.former && dump)
}
