#!/usr/bin/env bash
# A tour of Allot on a private daemon. Needs allotd and allot on the PATH; `./dev demo` sees to that.
# Usage: demo.sh [FILE [COLUMN[+COLUMN]]]
set -euo pipefail
columns=${2:-ContextTokens+GeneratedTokens}

work=$(mktemp -d /var/tmp/allot-demo-XXXXXX)
segment=$(mktemp -d /dev/shm/allot-demo-XXXXXX)
export ALLOT_SOCKET=$work/allot.sock
clean_up() {
  # shellcheck disable=SC2046
  kill $(jobs -p) 2>/dev/null || true
  wait
  rm -rf "$work" "$segment"
}
trap clean_up EXIT

say() { printf '\n== %s\n' "$*"; }
show() {
  echo "\$ $*"
  "$@" 2>&1
}
field() { sed -E "s/.*\"$1\":\"?([^\",}]*).*/\1/"; }
await_reserved() {
  for _ in {1..1200}; do
    [[ $(allot query "$1" --json | field reserved) != "$2" ]] || return 0
    sleep 0.05
  done
  echo "$1 never had $2 reserved" >&2
  return 1
}
start_daemon() {
  allotd --config "$work/allot.toml" --data-dir "$work/data" --socket "$ALLOT_SOCKET" >>"$work/log" 2>&1 &
  daemon=$!
  allot status --wait 20s >/dev/null || { cat "$work/log" >&2 && return 1; }
}
kill_now() {
  { kill -KILL "$1" && wait "$1"; } 2>/dev/null || true
}

if (($#)); then
  trace=$(readlink -f "$1")
else
  trace=$work/trace.csv
  awk 'BEGIN { srand(1); print "ContextTokens,GeneratedTokens"
               for (i = 0; i < 200000; i++) print int(100 + 6000 * rand() ^ 2) "," int(1 + 400 * rand() ^ 3) }' >"$trace"
fi
cd "$work"

say "A pool, a limit for each tenant, and one for each of their projects"
tee allot.toml <<'TOML'
[[quota]]
name = "tokens"
limit = "200T"

[[quota]]
name = "tokens/*"
limit = 1_000_000

[[quota]]
name = "tokens/acme"
limit = "100T"

[[quota]]
name = "tokens/*/*"
limit = "50T"
TOML
printf '[segment]\ndirectory = "%s"\n' "$segment" >>allot.toml
start_daemon
echo -e "\nallotd is up, and writes its ledger with $(allot status --json | field io)."

say "Four processes replay the trace on three levels, with no call to the daemon for a request"
show allot replay "$trace" --quota tokens/acme/code --amount "$columns" --processes 4

say "The same trace runs into a small tenant's limit"
show allot replay "$trace" --quota tokens/startup/code --amount "$columns"
show allot reserve tokens/startup/code 1_000_000 || true

say "A client is killed while it holds quota"
echo '$ allot run tokens/acme/batch 500_000 -- sleep 600 &'
allot run tokens/acme/batch 500_000 -- sleep 600 &
wrapper=$!
await_reserved tokens/acme/batch 500000
show allot holds tokens/acme/batch
holder=$(allot holds tokens/acme/batch --json | field pid)
echo "\$ kill -KILL $holder"
kill -KILL "$holder"
wait "$wrapper" || true
await_reserved tokens/acme/batch 0
show allot ledger dump --data-dir data --quota tokens/acme/batch

say "The daemon is killed too, and starts again"
kill_now "$daemon"
start_daemon
show allot list

say "The ledger, read from its files alone"
show allot ledger verify --data-dir data
totals() { grep '^tokens' | awk -v c="$1" '{ print $1, $c, $(c + 1) }' | sort; }
diff <(allot list | totals 3) <(allot ledger verify --data-dir data | totals 2)
echo -e "\nThe ledger's totals equal the counters, to the unit."
