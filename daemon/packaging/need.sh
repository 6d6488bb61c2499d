# shellcheck shell=bash
# need PROGRAM:PACKAGE...: exits with 2, naming the Debian packages, unless every program is there.
need() {
  local each missing=()
  for each in "$@"; do
    command -v "${each%:*}" >/dev/null || missing+=("${each#*:}")
  done
  ((${#missing[@]})) || return 0
  echo "$0: this needs ${missing[*]}; install with: apt-get install ${missing[*]}" >&2
  exit 2
}
