#!/bin/sh
# Makes the repositories v1 and v2 in this folder, less their data and index. Those here are restic 0.18.1's.
set -eu
cd "$(dirname "$0")"
export RESTIC_PASSWORD=fixture TZ=Europe/Berlin

save() {
	day=$1
	shift
	printf 'eleven byte' | restic -q --no-cache backup --stdin --stdin-filename dump --host orca --time "2026-01-0$day 03:00:00" "$@"
}

for version in 1 2; do
	export RESTIC_REPOSITORY=v$version
	rm -rf "v$version"
	restic -q init --repository-version "$version"
	save 1 --tag service=db,method=postgres,image=postgres:17,good
	save 2 --tag service=db,method=postgres,good,unfinished
	save 3 --tag service=wiki,method=files,carried
	save 4 --tag service=wiki,method=stopped,replaced
	save 5 --tag service=wiki,method=files
	save 6 --tag good
	rm -rf "v$version/data" "v$version/index" "v$version/locks"
done
