# shellcheck shell=sh
# The method "mongodb". It runs as root in the official image: sh -c "$script" method dump|ready|load
# It needs only mongodump and mongorestore, since the shell's name and presence vary between images.
set -eu
export LC_ALL=C # lengths are in bytes

fail() {
	printf '%s\n' "$*" >&2
	exit 1
}

# setting NAME prints the variable NAME, or else the file that NAME_FILE names.
setting() {
	eval "value=\${$1:-} file=\${$1_FILE:-}"
	if [ -z "$value" ] && [ -n "$file" ]; then cat -- "$file"; else printf %s "$value"; fi
}

# Sets port from the server's arguments, and stage to none, init or real. The server that runs the init scripts is forked.
locate() {
	port=27017 stage=none
	for process in /proc/[0-9]*; do
		[ "$(cat "$process/comm" 2>/dev/null)" = mongod ] || continue
		words=$(tr '\0=' '  ' 2>/dev/null <"$process/cmdline") || continue
		case $words in
		'') continue ;;
		*' --fork '* | *' --shutdown '*)
			stage=init
			return
			;;
		*' --port '*)
			port=${words##* --port }
			port=${port%% *}
			;;
		esac
		stage=real
	done
}

sign_in() {
	locate
	user=$(setting MONGO_INITDB_ROOT_USERNAME)
	password=$(setting MONGO_INITDB_ROOT_PASSWORD)
}

# tool PROGRAM ARGUMENT... runs it on the server. The password goes in as a file of YAML, where ps does not show it.
tool() {
	set -- "$@" --host=127.0.0.1 "--port=$port"
	if [ -z "$user" ]; then
		"$@"
		return
	fi
	"$@" "--username=$user" --authenticationDatabase=admin --config=/dev/fd/5 5<<-YAML
		password: "$(printf '%s\n' "$password" | sed -e 's/[\\"]/\\&/g' -e '$!s/$/\\n/' | tr -d '\n')"
	YAML
}

# One collection at a time keeps their order from dump to dump, which restic needs to find what it has already.
dump() {
	sign_in
	tool mongodump --archive --numParallelCollections=1
}

# It does not sign in, since restored files may hold another password.
ready() {
	locate
	[ "$stage" = real ] || fail "MongoDB has not started yet"
	grep -qs "^ *[0-9]*: [0-9A-F]*:$(printf %04X "$port") [0:]* 0A " /proc/net/tcp /proc/net/tcp6 || fail "MongoDB does not listen yet"
}

int32() { printf %b "\\0$(printf %o $(($1 % 256)))\\0$(printf %o $(($1 / 256)))\\0\\0"; }

# string KEY VALUE prints a field of BSON, which is 7 bytes longer than the two.
string() {
	printf '\002%s\000' "$1"
	int32 $((${#2} + 1))
	printf '%s\000' "$2"
}

# drop DATABASE COLLECTION prints the oplog entry {op: "c", ns: "DATABASE.$cmd", o: {drop: "COLLECTION"}}.
drop() {
	int32 $((${#1} + ${#2} + 48))
	string op c
	string ns "$1.\$cmd"
	printf '\003o\000'
	int32 $((${#2} + 16))
	string drop "$2"
	printf '\000\000'
}

# Drops what the init scripts made. Replaying an oplog is the only way in which the tools drop without creating again.
empty() {
	work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
	mkdir "$work/replay"
	tool mongodump --out="$work/made" </dev/null
	for file in "$work"/made/*/*.metadata.json; do
		[ -e "$file" ] || continue
		database=${file%/*}
		database=${database##*/}
		collection=$(sed -n 's/.*"collectionName":"\(\([^"\\]\|\\.\)*\)".*/\1/p' "$file" | sed 's/\\\(["\\]\)/\1/g')
		case $database.$collection in admin.system.* | config.*) continue ;; esac
		drop "$database" "$collection"
	done >"$work/replay/oplog.bson"
	[ ! -s "$work/replay/oplog.bson" ] || tool mongorestore --oplogReplay --stopOnError --dir="$work/replay" </dev/null
}

# Without --drop, the dump's users and roles are added to those that exist, which stay as they are.
# An archive has a checksum at the end of each collection, so mongorestore itself refuses one that is cut short.
load() {
	sign_in
	empty
	tool mongorestore --archive --stopOnError --bypassDocumentValidation
}

case ${1:-} in
dump | ready | load) "$1" ;;
*) fail "usage: method dump|ready|load" ;;
esac
