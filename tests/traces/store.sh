#!/bin/sh
# store.sh VERSION: records tests/programs/stored.c in each encoding, for a new format version, and
# notes what this build reads in them. Needs root. Traces that are already stored never change.
set -eu

traces=tests/traces/v$1
[ ! -e "$traces-perfetto.pftrace" ] || { echo "version $1 is already stored" >&2; exit 1; }

for format in perfetto perfetto-streaming; do
	# The namespaces keep this machine's name, paths and cgroups out of the trace.
	unshare --uts --mount --cgroup sh -ec '
		hostname example
		mount -t tmpfs tmpfs /mnt
		gcc -O2 -g -fno-optimize-sibling-calls -D_GNU_SOURCE -ffile-prefix-map="$PWD"=. \
			-Iinclude tests/programs/stored.c -o /mnt/stored
		build/unspool record --as-root --wall --label purpose=test --format "$1" -o "$2" -- /mnt/stored
	' sh $format "$traces-$format.pftrace"
	chmod 644 "$traces-$format.pftrace"
	PYTHONPATH=tests /usr/bin/python3 tests/traces/test_stored_traces.py "$traces-$format.pftrace"
done
