# shellcheck shell=sh
# The method "postgres". It runs as root in the official image, where sh may be busybox: sh -c "$script" method dump|ready|load
set -eu

fail() {
	printf '%s\n' "$*" >&2
	exit 1
}

# setting NAME prints the variable NAME, or else the file that NAME_FILE names.
setting() {
	eval "value=\${$1:-} file=\${$1_FILE:-}"
	if [ -z "$value" ] && [ -n "$file" ]; then cat -- "$file"; else printf %s "$value"; fi
}

# The service's own variables for clients must not lead to another server, and its cmd may have moved the port or the socket.
locate() {
	unset PGHOST PGHOSTADDR PGSERVICE PGDATABASE PGOPTIONS PGCLIENTENCODING PGSSLMODE
	lock=${PGDATA:-/var/lib/postgresql/data}/postmaster.pid
	[ -s "$lock" ] || return 0
	PGPORT=$(sed -n 4p "$lock")
	PGHOST=$(sed -n 5p "$lock")
	export PGPORT PGHOST="${PGHOST:-127.0.0.1}"
}

sign_in() {
	locate
	PGUSER=$(setting POSTGRES_USER)
	PGPASSWORD=$(setting POSTGRES_PASSWORD)
	export PGUSER="${PGUSER:-postgres}" PGPASSWORD
}

sql() { psql --no-psqlrc --no-password --quiet --no-align --tuples-only --set ON_ERROR_STOP=1 "$@"; }

# Only with --clean does a dump have the owner, locale and settings of the databases postgres and template1.
dump() {
	sign_in
	exec pg_dumpall --no-password --clean --if-exists
}

# The server that runs the init scripts listens on no TCP port.
ready() {
	locate
	exec pg_isready --host 127.0.0.1 --username postgres --timeout 5 >&2
}

# Removes every database, with all that would keep the dump from dropping a role. It expects postgres and template1 to exist.
empty() {
	sql --dbname template1 >/dev/null <<-'SQL'
		SET client_min_messages = warning;
		UPDATE pg_database SET datistemplate = false WHERE datname <> 'template0';
		SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname IS NOT NULL AND pid <> pg_backend_pid();
		SELECT format('DROP DATABASE %I', datname) FROM pg_database WHERE datname NOT IN ('template0', 'template1') \gexec
		CREATE DATABASE postgres TEMPLATE template0;
		\connect postgres
		DROP DATABASE template1;
		CREATE DATABASE template1 TEMPLATE template0 IS_TEMPLATE true;
		SELECT format('DROP TABLESPACE %I', spcname) FROM pg_tablespace WHERE spcname !~ '^pg_' \gexec
		SELECT format('DROP OWNED BY %I', rolname) FROM pg_roles WHERE rolname !~ '^pg_' AND rolname <> current_user \gexec
		ALTER ROLE CURRENT_USER RESET ALL;
	SQL
}

# Edits the roles, which come before the dump's first \connect. The rest, and so all data, passes untouched.
adapt() {
	echo 'CREATE TEMP TABLE given AS SELECT rolname, rolpassword, rolvaliduntil FROM pg_authid WHERE rolpassword IS NOT NULL;'
	superusers='|'
	while IFS= read -r line; do
		case $line in
		"DROP ROLE IF EXISTS $me;" | "CREATE ROLE $me;" | "ALTER ROLE $me WITH "*';') continue ;;
		'ALTER ROLE '*' WITH SUPERUSER '*)
			role=${line#ALTER ROLE }
			superusers="$superusers${role%% WITH SUPERUSER *}|"
			;;
		'GRANT '*' GRANTED BY '*';')
			# From version 16 a grantor must be the first superuser or hold the ADMIN option. That is not so for
			# another cluster's superuser, nor need it be in an older dump, which does not say INHERIT.
			role=${line##* GRANTED BY }
			case $superusers in *"|${role%;}|"*) line="${line% GRANTED BY *};" ;; esac
			case $line in *' INHERIT '*) ;; *' GRANTED BY '*) line="${line% GRANTED BY *};" ;; esac
			;;
		'\connect '*)
			echo 'UPDATE pg_catalog.pg_authid a SET rolpassword = g.rolpassword, rolvaliduntil = g.rolvaliduntil'
			echo 'FROM pg_temp.given g WHERE g.rolname = a.rolname;'
			printf '%s\n' "$line"
			break
			;;
		esac
		printf '%s\n' "$line"
	done
	cat
}

load() {
	sign_in
	me=$(sql --dbname template1 --command 'SELECT quote_ident(current_user)' </dev/null)
	empty
	# psql takes a dump that stops between two rows for a whole one, so its end is looked at too.
	end=$({ { adapt | tee /dev/fd/3 | PGOPTIONS='-c client_min_messages=warning' sql --dbname postgres >/dev/null ||
		echo refused >&4; } 3>&1 | tail -n 4; } 4>&1)
	case $end in
	refused*) fail "PostgreSQL did not take the dump" ;;
	*'-- PostgreSQL database cluster dump complete'*) ;;
	*) fail "the dump is cut short" ;;
	esac
	# A dump has no statistics for the planner, and the checkpoint lets the server stop before Docker kills it.
	vacuumdb --no-password --all --analyze-only --quiet
	sql --dbname postgres --command CHECKPOINT
}

case ${1:-} in
dump | ready | load) "$1" ;;
*) fail "usage: method dump|ready|load" ;;
esac
