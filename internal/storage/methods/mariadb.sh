# shellcheck shell=sh
# The method "mariadb". It runs as root in the official image: sh -c "$script" method dump|ready|load
set -eu

# The tables that say what a user may do. The users themselves are in global_priv.
grants='db tables_priv columns_priv procs_priv proxies_priv roles_mapping'

fail() {
	printf '%s\n' "$*" >&2
	exit 1
}

# setting NAME prints the first that is set of MARIADB_NAME, the file that MARIADB_NAME_FILE names, and the same with MYSQL.
setting() {
	for name in "MARIADB_$1" "MYSQL_$1"; do
		eval "value=\${$name:-} file=\${${name}_FILE:-}"
		if [ -n "$value" ]; then
			printf %s "$value"
			return
		elif [ -n "$file" ]; then
			cat -- "$file"
			return
		fi
	done
}

sign_in() {
	[ -z "$(setting RANDOM_ROOT_PASSWORD)" ] ||
		fail "root's password is random, so nothing can sign in: give root a password, and set MARIADB_ROOT_PASSWORD to it"
	MYSQL_PWD=$(setting ROOT_PASSWORD)
	[ -n "$MYSQL_PWD" ] || [ -z "$(setting ROOT_PASSWORD_HASH)" ] ||
		fail "only a hash of root's password is given, so nothing can sign in: set MARIADB_ROOT_PASSWORD instead"
	export MYSQL_PWD
}

# client PROGRAM ARGUMENT... runs it as root, on the server's socket, which the service's cmd may have moved.
client() {
	program=$1
	shift
	socket=$(tr '\0' '\n' </proc/1/cmdline | sed -n 's/^--socket=//p' | tail -n 1)
	"$program" --user=root --host=localhost --protocol=socket ${socket:+"--socket=$socket"} --default-character-set=utf8mb4 "$@"
}

# The database mysql belongs to the server's version, so of it only the rows about users are taken, with named columns.
# They come first, since a view cannot be built on one whose definer is missing.
dump() {
	sign_in
	echo 'USE mysql;'
	# shellcheck disable=SC2086
	client mariadb-dump --skip-comments --no-create-info --skip-triggers --complete-insert --replace mysql global_priv $grants
	echo 'FLUSH PRIVILEGES;'
	client mariadb-dump --all-databases --ignore-database=mysql --ignore-database=sys --single-transaction --routines --events \
		--hex-blob --max-allowed-packet=1G --comments --skip-dump-date
}

# The server that runs the init scripts listens on no TCP port. A ping succeeds even if it is denied access.
ready() {
	grep -qs '^ *[0-9]*: [0-9A-F:]* [0:]* 0A ' /proc/net/tcp /proc/net/tcp6 || fail "MariaDB does not listen yet"
	client mariadb-admin --connect-timeout=5 ping >/dev/null
}

# Drops every database, and sets the users aside in tables that last as long as the connection.
before() {
	cat <<-'SQL'
		USE mysql;
		SET NAMES utf8mb4, foreign_key_checks = 0;
		DELIMITER //
		IF @@event_scheduler = 'ON' THEN SET GLOBAL event_scheduler = OFF; END IF //
		FOR found IN (SELECT schema_name AS name FROM information_schema.schemata
			WHERE BINARY schema_name NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema', '#mysql50#lost+found'))
		DO EXECUTE IMMEDIATE CONCAT('DROP DATABASE `', REPLACE(found.name, '`', '``'), '`'); END FOR //
		DELIMITER ;
	SQL
	for table in global_priv $grants; do
		echo "CREATE TEMPORARY TABLE given_$table AS SELECT * FROM $table; DELETE FROM $table;"
	done
}

# A user that was set aside signs in as it did. It has the dump's rights if the dump knows it, and otherwise its own.
after() {
	echo
	echo 'USE mysql;'
	for table in $grants global_priv; do
		echo "INSERT IGNORE INTO $table SELECT * FROM given_$table WHERE (User, Host) NOT IN (SELECT User, Host FROM global_priv);"
	done
	cat <<-'SQL'
		UPDATE global_priv p JOIN given_global_priv g USING (User, Host) SET p.Priv = JSON_MERGE_PATCH(p.Priv, JSON_OBJECT(
			'plugin', JSON_VALUE(g.Priv, '$.plugin'),
			'authentication_string', JSON_VALUE(g.Priv, '$.authentication_string'),
			'auth_or', JSON_EXTRACT(g.Priv, '$.auth_or'),
			'password_last_changed', JSON_EXTRACT(g.Priv, '$.password_last_changed')));
		FLUSH PRIVILEGES;
	SQL
}

load() {
	sign_in
	# A row can be larger in a dump than any statement that made it.
	client mariadb --execute 'SET GLOBAL max_allowed_packet = 1073741824' </dev/null
	# The client takes a dump that stops between two statements for a whole one, so its end is looked at too.
	end=$({ { { before && tee /dev/fd/3 && after; } | client mariadb --binary-mode --comments --max-allowed-packet=1G >/dev/null ||
		echo refused >&4; } 3>&1 | tail -n 1 | cut -c 1-80; } 4>&1)
	case $end in
	refused*) fail "MariaDB did not take the dump" ;;
	'-- Dump completed'*) ;;
	*) fail "the dump is cut short" ;;
	esac
}

case ${1:-} in
dump | ready | load) "$1" ;;
*) fail "usage: method dump|ready|load" ;;
esac
