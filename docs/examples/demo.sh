#!/usr/bin/env bash
# Runs a trace of LLM requests as a gateway's calls on a private daemon, through two kills.
# Needs allotd, allot and allot_demo (demo/worker.cpp) on the PATH; `./dev demo` sees to that.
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
fail() { echo "$*" >&2 && exit 1; }
show() {
  echo "\$ $*"
  "$@" 2>&1
}
# For a listing of thousands of lines.
show_start() { show "$@" | awk 'NR <= 5; END { if (NR > 5) print "... and " NR - 5 " more" }'; }
field() { sed -E "s/.*\"$1\":\"?([^\",}]*).*/\1/"; }
await() {
  local deadline=$((SECONDS + 60))
  until "$@"; do
    ((SECONDS < deadline)) || fail "Gave up waiting for: $*"
    sleep 0.05
  done
}
has_holds() {
  kill -0 "$1" 2>/dev/null || fail "Worker $1 has ended early"
  allot holds tokens --json | field pid | grep -x "$1" >/dev/null
}
has_expiries() { [[ $(allot ledger dump --data-dir data --kind expire --json) ]]; }
start_daemon() {
  allotd --config allot.toml --data-dir data --socket "$ALLOT_SOCKET" >>log 2>&1 3>&- &
  daemon=$!
  allot status --wait 20s >/dev/null || fail "$(cat log)"
}
# A worker keeps its last requests in flight until descriptor 3 is closed, so each kill meets live holds.
start_worker() {
  allot_demo "$trace" "$columns" "$1" 4 <go_on 3>&- &
  workers[$1]=$!
}
kill_now() {
  echo "\$ kill -KILL $1"
  { kill -KILL "$1" && wait "$1"; } 2>/dev/null || true
}

if (($#)); then
  trace=$(realpath -- "$1")
else
  trace=$work/trace.csv
  awk 'BEGIN { srand(1); print "ContextTokens,GeneratedTokens"
               for (i = 0; i < 20000; i++) print int(100 + 6000 * rand() ^ 2) "," int(1 + 400 * rand() ^ 3) }' >"$trace"
fi
summary=$(allot_demo "$trace" "$columns")
read -r requests tokens <<<"$summary"
cd "$work"
first_day=$(date -u +%F)

say "A pool of tokens, and for each tenant a daily budget, a rate and a concurrency"
tee allot.toml <<'TOML'
[[quota]]
name = "tokens"
limit = "200T"
window = "day"

[[quota]]
name = "tokens/*"
limit = "100T"
window = "day"

[[quota]]
name = "tokens/trial"
limit = 10_000

[[quota]]
name = "requests/*"
rate = "100000/s"

[[quota]]
name = "calls/*"
kind = "concurrency"
limit = 1000
TOML
printf '[segment]\ndirectory = "%s"\n' "$segment" >>allot.toml
start_daemon
echo -e "\nallotd is up, and writes its ledger with $(allot status --json | field io)."

say "A call takes all three or none"
show allot reserve tokens/trial 8192 requests/trial 1 calls/trial 1 --key first --ttl 10m
show allot reserve tokens/trial 8192 requests/trial 1 calls/trial 1 || true
show allot release --quota tokens/trial --key first

say "Four workers serve the trace's $requests requests, spread over 10,000 tenants, 250 at a time each"
mkfifo go_on
exec 3<>go_on
workers=()
for worker in 0 1 2 3; do start_worker "$worker"; done
await has_holds "${workers[0]}"
sleep 0.5
show_start allot holds tokens

say "A worker is killed. Its holds expire, and another takes over its requests"
kill_now "${workers[0]}"
await has_expiries
show_start allot ledger dump --data-dir data --kind expire
start_worker 0
await has_holds "${workers[0]}"

say "The daemon is killed too, and starts again. The workers carry on with their holds"
kill_now "$daemon"
start_daemon
show allot query tokens

say "The workers finish"
exec 3>&-
for worker in "${workers[@]}"; do wait "$worker"; done
show allot query tokens

say "The ledger, read from its files alone"
show_start allot ledger verify --data-dir data
# An idle quota with nothing spent may leave the table between the two.
totals() { grep -E '^(tokens|calls)' | awk -v c="$1" '$c != 0 || $(c + 1) != 0 { print $1, $c, $(c + 1) }' | sort; }
allot list | totals 3 >counters
allot ledger verify --data-dir data | totals 2 >booked
diff counters booked || fail "The ledger differs from the counters"
echo -e "\nThe ledger's totals equal the counters, to the unit, on $(wc -l <counters) quotas."
pool=$(allot query tokens --json)
if [[ $(field committed <<<"$pool") == "$tokens" && $(field reserved <<<"$pool") == 0 ]]; then
  echo "The pool has the trace's $tokens tokens: no request was lost or counted twice."
elif [[ $(date -u +%F) == "$first_day" ]]; then
  fail "The trace has $tokens tokens, but the pool shows $pool"
else
  echo "The day ended meanwhile, so the pool has only the new day's part of the trace."
fi
