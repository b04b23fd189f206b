# What is done to the folders that hold a service's data. The caller has defined $service, $stage, $dir, $container
# and `places`, which calls `place` for each. All of this runs as root, with set -e.

fail() {
	echo "orca: $*" >&2
	exit 1
}

# One thing at a time is done to a service's data. A check works on a copy of its own, and so has its own lock.
lock() {
	exec 9>"/run/lock/orca-data.$service.$stage"
	flock 9
}

# each FUNCTION calls it for each place, with $live where the data is, and $new where other data is made ready.
each() {
	volumes=${volumes:-$(docker info --format '{{.DockerRootDir}}')/volumes}
	action=$1
	places
}

place() {
	n=$1 volume=$2 live=$3
	if [ -n "$volume" ]; then
		live=$volumes/$volume/_data new=$volumes/$stage.$volume/_data
		[ ! -d "$live.barred" ] || live=$live.barred
	else
		# It has to be on the same file system, so that files can be renamed into place.
		[ ! -L "$live" ] || live=$(realpath -m "$live")
		beside=$live.orca-data
		! mountpoint -q "$live" || beside=$live/.orca-data
		new=$beside-$stage
	fi
	"$action"
}

# entries DIR ACTION... runs find on what is directly in a folder, but for ours.
entries() {
	folder=$1
	shift
	find "$folder" -mindepth 1 -maxdepth 1 ! -name '.orca-data-*' ! -name lost+found "$@"
}

is_empty() { [ ! -d "$1" ] || [ -z "$(entries "$1" -print -quit)" ]; }

running() { docker ps --quiet --filter "name=$containers"; }

must_exist() { [ -d "$live" ] || fail "${volume:-$live} does not exist on this VM, or is no folder"; }

# Docker follows a link that it is to mount. So a command line can name a place before anyone knows where it is.
link_live() { ln -sfn "$live" "$dir/place$n"; }
link_new() { ln -sfn "$new" "$dir/place$n"; }

drop_new() {
	if [ -n "$volume" ]; then docker volume rm --force "$stage.$volume" >/dev/null; else rm -rf "$new"; fi
}

make_new() {
	if [ -n "$volume" ]; then docker volume create "$stage.$volume" >/dev/null; else (umask 022 && mkdir -p "$new"); fi
	link_new
}

# Docker starts no container whose volume has no _data, whoever asks it to.
bar() {
	[ -n "$volume" ] || return 0
	docker volume create "$volume" >/dev/null
	[ "$live" != "${live%.barred}" ] || mv -T "$live" "$live.barred"
}

unbar() { [ "$live" = "${live%.barred}" ] || mv -T "$live" "${live%.barred}"; }

# exchange can be cut off anywhere and run again. The mark says that what is left in $live is new.
exchange() {
	[ -d "$new" ] || return 0
	mark=$state/.$service.$stamp.$n old=$beside-old-$stamp
	[ -z "$volume" ] || old=$volumes/old.$volume.$stamp/_data
	mkdir -p "$live"
	if [ ! -e "$mark" ] && ! is_empty "$live"; then
		[ -z "$volume" ] || docker volume create "old.$volume.$stamp" >/dev/null
		mkdir -p "$old"
		chown --reference="$live" "$old"
		chmod --reference="$live" "$old"
		entries "$live" -exec mv -t "$old" {} +
	fi
	sync -f "$live"
	touch "$mark"
	sync "$mark"
	entries "$new" -exec mv -t "$live" {} +
	chown --reference="$new" "$live"
	chmod --reference="$new" "$live"
	sync -f "$live"
	drop_new
}

drop_old() {
	if [ -n "$volume" ]; then docker volume rm --force "old.$volume.$stamp" >/dev/null; else rm -rf "$beside-old-$stamp"; fi
}

# listing DIR prints a digest of each entry's name, kind, owner, mode, links and content.
listing() {
	cd "$1"
	tree() { find . \( -path './.orca-data-*' -o -path ./lost+found -o -type s \) -prune -o "$@"; }
	rm -f "$dir/unread"
	{
		tree -printf '%p %y %U %G %m %l\n' || touch "$dir/unread"
		tree -type f -exec cksum {} + || touch "$dir/unread"
	} | LC_ALL=C sort -T "$dir" | sha256sum
	[ ! -e "$dir/unread" ]
}

print_empty() { if is_empty "$live"; then echo empty; else echo full; fi; }
print_size() { if [ -e "$live" ]; then must_exist && du -sB1 "$live" | cut -f1; else echo 0; fi; }
print_live() { must_exist && listing "$live"; }
print_new() { listing "$new"; }

print_room() {
	while [ ! -d "$new" ]; do new=$(dirname "$new"); done
	echo "$(stat -c %d "$new")" "$(($(stat -f -c '%a * %S' "$new")))"
}

archive() { tar --numeric-owner --acls --xattrs --xattrs-include='*' --blocking-factor=512 "$@"; }

pack() {
	must_exist
	archive -C "$live" --format=posix --sparse --warning=no-file-ignored --anchored --exclude='./.orca-data-*' --exclude=./lost+found -cf - .
}

unpack() { archive -C "$new" --read-full-records -xpf -; }
