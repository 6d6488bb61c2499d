#!/usr/bin/env bash
# Three etcd members and three daemons on loopback, sharing one limit. Needs etcd, allotd and allot on the PATH;
# `./dev fleet` sees to that.
set -euo pipefail

work=$(mktemp -d /var/tmp/allot-fleet-XXXXXX)
segments=$(mktemp -d /dev/shm/allot-fleet-XXXXXX)
clean_up() {
  exec 2>/dev/null # or the shell reports each death
  # shellcheck disable=SC2046
  kill -KILL $(jobs -p) || true
  wait
  rm -rf "$work" "$segments"
}
trap clean_up EXIT

# An address of its own, so that it meets no other server's ports.
address=127.$((1 + RANDOM % 250)).$((RANDOM % 250)).$((1 + RANDOM % 250))
clients=("http://$address:23791" "http://$address:23792" "http://$address:23793")
peers=("http://$address:23801" "http://$address:23802" "http://$address:23803")
members=()

say() { printf '\n== %s\n' "$*"; }
on() { allot --socket "$work/$1.sock" "${@:2}"; }
show() {
  echo "$1\$ allot ${*:2}"
  on "$@" 2>&1
}
# Runs a command on a host until its answer has that text.
await() {
  for _ in {1..600}; do
    [[ $(on "${@:2}" --json || true) != *"$1"* ]] || return 0
    sleep 0.1
  done
  echo "$2 never answered $1" >&2
  tail "$work"/*.log >&2
  return 1
}
spend() {
  await '"status":"ok"' "$1" consume tokens "$2"
  echo "$1 spent $2"
}

say "Three etcd members"
for i in 0 1 2; do
  etcd --name "m$i" --data-dir "$work/m$i" --listen-client-urls "${clients[i]}" --advertise-client-urls "${clients[i]}" \
    --listen-peer-urls "${peers[i]}" --initial-advertise-peer-urls "${peers[i]}" \
    --initial-cluster "m0=${peers[0]},m1=${peers[1]},m2=${peers[2]}" >"$work/m$i.log" 2>&1 &
  members+=($!)
  echo "${clients[i]}"
done

say "Three daemons, each with this config and a name of its own"
for host in a b c; do
  cat >"$work/$host.toml" <<EOF
[fleet]
host = "$host"
endpoints = ["${clients[0]}", "${clients[1]}", "${clients[2]}"]

[[quota]]
name = "tokens"
limit = 1000
scope = "fleet"

[segment]
directory = "$segments"
EOF
  allotd --config "$work/$host.toml" --data-dir "$work/$host" --socket "$work/$host.sock" >"$work/$host.log" 2>&1 &
done
head -n 8 "$work/a.toml"
for host in a b c; do await '"connected":true' "$host" status; done

say "They spend from one limit"
spend a 500
spend b 200
spend c 50
await '"spent":750' c fleet status
show c fleet status

say "One member of etcd dies, and the other two carry on"
{ kill -KILL "${members[0]}" && wait "${members[0]}"; } 2>/dev/null || true
spend b 250

say "All 1,000 are spent, so every host refuses"
for host in a b c; do
  await '"status":"exhausted"' "$host" consume tokens 1
  if show "$host" consume tokens 1; then exit 1; fi
done
await '"spent":1000' a fleet status
show a fleet status
