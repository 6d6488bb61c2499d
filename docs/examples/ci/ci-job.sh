#!/bin/sh
# Runs a CI job once the runner has a slot for its team and the memory that it needs.
#
#     allotd --config allot.toml &
#     ./ci-job.sh search 4GiB make test
set -eu
[ $# -ge 3 ] || { echo "usage: $0 TEAM MEMORY COMMAND..." >&2 && exit 2; }
team=$1 memory=$2
shift 2

# With exec, the runner's signals reach allot, which passes them on. Exit code 125 means that it never started.
exec allot run "jobs/$team" 1 memory "$memory" --wait "${CI_QUEUE_TIMEOUT:-30m}" -- "$@"
