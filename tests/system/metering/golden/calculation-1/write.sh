#!/bin/bash
# write.sh BIN: writes data/ and what its invoices were, with the programs of commit 88a325e in BIN.
set -euo pipefail
cd "$(dirname "$0")"
bin=$1
scratch=$(mktemp -d -p /dev/shm)
export ALLOT_SOCKET=$scratch/allot.sock
rm -rf data
printf '[segment]\ndirectory = "%s"\n' "$scratch" | cat allot.toml - >"$scratch/allot.toml"
"$bin/allotd" --config "$scratch/allot.toml" --data-dir data &
trap 'kill $!; wait; rm -rf "$scratch" data/access.log' EXIT
until "$bin/allot" status >/dev/null 2>&1; do kill -0 $!; sleep 0.1; done

use() {
  printf 'id,type,time,quantity,corrects\n%s,%s,%sT10:00:00Z,%s,%s\n' "$1" "$2" "$3" "$4" "${5:-}" |
    "$bin/allot" ingest - --set tenant=acme --set source=gw
}
use march tokens 2025-03-10 150
"$bin/allot" invoice close acme 2025-03
use late-march tokens 2025-03-20 10.5
use april-1 tokens 2025-04-10 80
use april-2 tokens 2025-04-20 90
use seats-1 seats 2025-04-10 5
use seats-2 seats 2025-04-20 3
"$bin/allot" invoice close acme 2025-04
use late-april tokens 2025-04-21 15
use may-1 tokens 2025-05-10 80
use may-2 tokens 2025-05-20 90
for month in 03 04 05; do "$bin/allot" --json invoice show acme 2025-$month; done >invoices.jsonl
