# What is done with restic. The caller has defined $restic, its image; `credentials`, which writes
# restic.env and password; and `restic_in`, which is `restic` with the places mounted below $below.

# restic ARGUMENTS... exits with 11 if the repository is locked.
restic() { restic_with "$restic" "$@"; }

restic_with() {
	docker run --rm --interactive --name "$container" --network host --hostname "$(uname -n | cut -c1-40).$$" --log-driver none \
		--env-file "$dir/restic.env" --volume "$dir/password:/password:ro" --volume restic.cache:/cache "$@"
}

# reach comes before anything is stopped. Left alone, restic would try a dead bucket for a quarter of an hour.
reach() {
	credentials
	docker image inspect "$restic" >/dev/null 2>&1 || docker pull --quiet "$restic" >/dev/null
	docker rm --force "$container" >/dev/null 2>&1 || true
	(exec 9>&- </dev/null >/dev/null 2>&1 && sleep 45 && docker rm --force "$container") &
	reached=0
	restic --no-lock --no-cache cat config </dev/null >/dev/null 2>"$dir/said" || reached=$?
	kill $! 2>/dev/null || true
	case $reached in
	0) ;;
	10) [ "$1" = or-not ] || fail "there is no repository in the bucket: an apply makes one" ;;
	12) fail "the password does not open the repository" ;;
	*) fail "the bucket cannot be reached from this VM, or refuses the keys: $(tail -n 1 "$dir/said")" ;;
	esac
}

# alone runs a command that needs the repository to itself. It clears the locks that a reboot has left.
alone() {
	until restic --quiet --retry-lock 1m "$@" </dev/null; do
		[ $? = 11 ] || exit 1
		restic --quiet unlock </dev/null
	done
}

# save ARGUMENTS... takes a snapshot that does not count yet, as restic saves one even if files are missing from it.
save() {
	below='' readonly=:ro
	restic_in backup --cleanup-cache --retry-lock "${patience:-2h}" --host "$service" --exclude '.orca-data-*' \
		--tag "unfinished,service=$service,method=$method,image=$image" "$@" >"$dir/saved"
}

save_dump() {
	at=$(running)
	[ -n "$at" ] || fail "$service is not running, so it cannot be dumped"
	rm -f "$dir/failed"
	if [ -z "$beside_dump" ]; then
		{ dump || touch "$dir/failed"; } | save --stdin --stdin-filename dump || [ -e "$dir/failed" ]
	else # restic takes files or a stream, so the dump has to be a file for a while
		dump >"$dir/dump" || touch "$dir/failed"
		[ -e "$dir/failed" ] || { [ -s "$dir/dump" ] && save_places; } || fail "the dump is empty, or could not be saved"
	fi
	[ ! -e "$dir/failed" ] || fail "the dump has failed"
}

# Most is saved while the service runs, so that it is stopped only for what has changed since.
# A master starts a stopped container again within half a minute, which spoils that attempt.
save_stopped() {
	save_places
	for attempt in 1 2 3 4 5; do
		docker ps --format '{{.Names}}' --filter "name=$containers" >"$dir/stopped"
		xargs -r docker stop -t 30 <"$dir/stopped" >/dev/null
		before=$(starts) patience=20s saved=0
		save_places || saved=$?
		[ $saved != 0 ] || { [ "$(starts)" = "$before" ] && [ -z "$(running)" ]; } || saved=11
		start_again
		[ $saved = 11 ] || return $saved
		sleep $((attempt * 7))
	done
	fail "$service could not be kept stopped for long enough: the controller has started it, or the repository was locked"
}

starts() { docker ps --all --quiet --filter "name=$containers" | xargs -r docker inspect --format '{{.Id}} {{.State.StartedAt}}'; }

start_again() {
	[ ! -s "$dir/stopped" ] || xargs docker start <"$dir/stopped" >/dev/null || echo "the controller has to start $service" >&2
	rm -f "$dir/stopped"
}

# take REASON
take() {
	lock
	each must_exist
	each link_live
	reach needed
	restic --quiet unlock </dev/null
	image=${image:-$(docker ps --all --quiet --filter "name=$containers" | head -n 1 | xargs -r docker inspect --format '{{.Config.Image}}')}
	case $method in
	files) save_places ;;
	stopped) save_stopped ;;
	*) save_dump ;;
	esac
	snapshot=$(sed -n 's/^snapshot \([0-9a-f]*\) saved$/\1/p' "$dir/saved")
	[ -n "$snapshot" ] || fail "restic has saved no snapshot"
	alone tag --remove unfinished --add "$1" "$snapshot"
}

# thin KEEP... counts only the backups of this service that are known to be whole.
thin() {
	alone forget --host "$service" --group-by host --tag good --tag carried "$@"
	alone forget --host "$service" --group-by host --tag unfinished --unsafe-allow-remove-all
}

# fetch SNAPSHOT ARGUMENTS... takes no lock, since that would be a write to what may be another environment's repository.
fetch() {
	below=/restore readonly='' from=$1
	shift
	restic_in restore --quiet --no-lock --no-cache --verify --sparse --target /restore "$@" "$from" </dev/null
}

fetch_dump() { restic dump --no-lock --no-cache "$1" /dump </dev/null; }

leave_nothing() { rm -rf "$dir/restic.env" "$dir/password" "$dir/dump" "$dir/files" "$dir"/place*; }
