#!/bin/bash
# write.sh BIN: writes two data folders with the programs of commit 88a325e in BIN: `killed` while the daemon runs,
# and `stopped` once it has stopped. Its clock is set far ahead, so that the holds and keys never age in a test.
set -euo pipefail
cd "$(dirname "$0")"
bin=$1
scratch=$(mktemp -d -p /dev/shm)
export ALLOT_SOCKET=$scratch/allot.sock
rm -rf killed stopped
printf '[segment]\ndirectory = "%s"\n' "$scratch" | cat allot.toml - >"$scratch/allot.toml"
LD_PRELOAD=$(echo /usr/lib/*/faketime/libfaketimeMT.so.1) FAKETIME="@2200-01-01 00:00:00" DONT_FAKE_MONOTONIC=1 \
  "$bin/allotd" --config "$scratch/allot.toml" --data-dir stopped &
trap 'kill $!; wait; rm -rf "$scratch" {killed,stopped}/access.log' EXIT
allot() { "$bin/allot" "$@"; }
until allot status >/dev/null 2>&1; do kill -0 $!; sleep 0.1; done

# Once into a checkpoint, and once after the last one.
work() {
  allot consume "pool/$1" 100 --key committed
  allot release "$(allot reserve "pool/$1" 20 --key released --ttl 1d | cut -d " " -f 1)"
  allot reserve "pool/$1" 30 calls 1 --key held --ttl 1d
  allot free "pool/$1" 7 --key freed
  allot limit set "pool/$1" 500 --reason contract
}
work early
until [ -e stopped/ledger/0000000002.log ]; do allot consume pool/filler 1 >/dev/null; done
work late
for _ in 1 2 3 4 5; do allot consume api 1000 --wait 5s; done
allot consume daily 100
[ ! -e stopped/ledger/0000000003.log ]
rm stopped/ledger/0000000001.log
cp -r stopped killed
allot query pool
