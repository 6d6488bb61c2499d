# Completion for allotd(8), from its --help.
# shellcheck shell=bash

_allotd() {
  # shellcheck disable=SC2034
  local cur prev words cword split
  _init_completion -s || return
  case $prev in
    --data-dir) _filedir -d ;;
    --config | --socket) _filedir ;;
    *) mapfile -t COMPREPLY < <(compgen -W "$(_parse_help "$1")" -- "$cur") ;;
  esac
} && complete -F _allotd allotd
