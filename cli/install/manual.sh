#!/bin/sh
# manual.sh SOURCE OUTPUT VERSION [PROGRAMS [EMULATOR...]]: makes the man pages.
# PROGRAMS is the folder of allot and allotd. A cross build leaves it out, and its pages then point to --help.
# shellcheck disable=SC2016 # the backquotes are Markdown's
set -eu
source=$1 output=$2 version=$3 programs=${4:-}
shift 3
docs=$source/docs

commands='## Commands

`allot --help` lists the commands, and `allot COMMAND --help` the arguments of each.'
flags='allotd --help'
if [ -n "$programs" ]; then
  shift
  commands=$("$@" "$programs/allot" manual)
  flags=$("$@" "$programs/allotd" --help)
fi

# page NAME SECTION SUMMARY SEE_ALSO, with Markdown on standard input
page() {
  mkdir -p "$output/man$2"
  {
    printf '## Name\n\n%s - %s\n\n' "$1" "$3"
    cat
    printf '\n## See also\n\n%s\n\nNames that end in .md are pages of the manual in docs/.\n' "$4"
  } | lowdown -s -tman --out-no-smarty --nroff-nolinks -M shiftheadinglevelby=-1 -M "title=$(echo "$1" | tr '[:lower:]' '[:upper:]')" \
    -M "section=$2" -M "source=Allot $version" -M "volume=Allot Manual" |
    sed '/^\.TH /a .ad l\n.nh' >"$output/man$2/$1.$2"  # a narrow cell of a table cannot be justified
}

synopsis() { printf '## Synopsis\n\n```\n%s\n```\n\n' "$1"; }
description() { echo '## Description' && sed 1d "$docs/reference/$1" && echo; }

# The parts of a page, from heading to heading, that have a table of config keys.
parts_with_keys() {
  awk '/^```/ { in_code = !in_code }
       /^#+ / && !in_code { if (has_keys) print part; part = ""; has_keys = 0; sub(/^#+/, "###") }
       /^\| (key of |(section \| )?key \| default)/ { has_keys = 1 }
       { part = part $0 "\n" }
       END { if (has_keys) print part }' "$1"
}

{
  synopsis 'allot [OPTIONS] COMMAND [ARGUMENTS]'
  description shell.md
  printf '%s\n' "$commands"
} | page allot 1 'reserve, spend and inspect quotas' '`allotd`(8), `allot.toml`(5), `allot`(3)'

{
  synopsis '#include <allot/allot.h>

cc program.c $(pkg-config --cflags --libs allot)'
  description c.md
  printf '## Declarations\n\n```\n'
  sed -n '/^#define ALLOT_MAX_AMOUNT/,/^#pragma/p' "$source/client/include/allot/allot.h" | sed '$d'
  echo '```'
} | page allot 3 'the C client of the quota daemon' '`allot`(1), `allotd`(8), `allot.toml`(5)'

{
  description config.md
  echo '## Other sections'
  for file in "$docs"/reference/*.md "$docs"/guides/*.md; do
    [ "$file" = "$docs/reference/config.md" ] || parts_with_keys "$file"
  done
} | page allot.toml 5 'the configuration of allotd' '`allotd`(8), `allot`(1)'

{
  synopsis 'allotd [OPTIONS]'
  description daemon.md
  printf '## Usage\n\n```\n%s\n```\n' "$flags"
} | page allotd 8 "share quotas with a host's processes, and keep their ledger" '`allot`(1), `allot.toml`(5)'
