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

# A terminal is too narrow for tables of paths and sentences, so each row becomes a term with its text below it.
# Past two columns, each cell is labelled with its column's heading. A link keeps only its text.
for_a_terminal() {
  awk '/^```/ { in_code = !in_code }
       in_code { print; next }
       { while (match($0, /\[([^][]|\[[^][]*\]|\[\[[^][]*\]\])*\]\([^)]*\)/)) {
           text = substr($0, RSTART + 1, RLENGTH - 1); sub(/\]\([^)]*\)$/, "", text)
           $0 = substr($0, 1, RSTART - 1) text substr($0, RSTART + RLENGTH) } }
       !/^\|/ { row = 0; print; next }
       { gsub(/\\\|/, "\001"); columns = split($0, cell, / *\| */) - 2 }
       ++row == 1 { for (i in cell) heading[i] = cell[i] }
       row <= 2 { next }
       { entry = cell[2]; separator = "\n: "
         for (i = 3; i <= columns + 1; i++) {
           if (cell[i] == "") continue
           entry = entry separator (columns > 2 && heading[i] !~ /^(meaning)?$/ ? "*" heading[i] ":* " : "") cell[i]
           separator = "  \n  " }
         gsub(/\001/, "|", entry); print entry "\n" }'
}

# page NAME SECTION SUMMARY SEE_ALSO, with Markdown on standard input
page() {
  mkdir -p "$output/man$2"
  {
    printf '## Name\n\n%s - %s\n\n' "$1" "$3"
    cat
    printf '\n## See also\n\n%s\n\nThe whole manual is in docs/ in the source, or in /usr/share/doc/allot.\n' "$4"
  } | for_a_terminal | lowdown -s -tman --out-no-smarty --parse-no-super -M shiftheadinglevelby=-1 \
    -M "title=$(echo "$1" | tr '[:lower:]' '[:upper:]')" -M "section=$2" -M "source=Allot $version" \
    -M "volume=Allot Manual" |
    sed '/^\.TH /a .nr HY 0\n.nh' >"$output/man$2/$1.$2"  # a hyphen in a flag or a key would look like part of it
}

synopsis() { printf '## Synopsis\n\n```\n%s\n```\n\n' "$1"; }
description() { echo '## Description' && sed 1d "$docs/reference/$1" && echo; }

# The parts of a page, from heading to heading, that have a table of config keys. Each is headed by its section's name.
parts_with_keys() {
  awk 'function end_part() { if (section) print "### `" section "`\n" part; part = section = "" }
       /^```/ { in_code = !in_code }
       /^#+ / && !in_code { end_part(); next }
       /^\| key of `\[/ { split($0, quoted, "`"); section = quoted[2] }
       { part = part $0 "\n" }
       END { end_part() }' "$1"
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
