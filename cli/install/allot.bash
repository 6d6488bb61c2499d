# Completion for allot(1). The program says what may come next.
# shellcheck shell=bash

_allot() {
  # shellcheck disable=SC2034
  local cur prev words cword lines word
  _init_completion -n =: || return
  __expand_tilde_by_ref 'words[0]'
  mapfile -t lines < <(printf '%s\0' "${words[@]:1:cword-1}" "$cur" | "${words[0]}" complete 2>/dev/null)
  [[ $cur == --*=* ]] && cur=${cur#*=}
  case ${lines[0]-} in
    files) _filedir ;;
    folders) _filedir -d ;;
    command)
      # Bash's own words are also split at = and :, so the place is found among those.
      for ((word = 1; word < COMP_CWORD; word++)); do [[ ${COMP_WORDS[word]} == -- ]] && break; done
      _command_offset $((word + 1))
      ;;
    words)
      # A quota's name may come from anyone, so none reaches the line unquoted.
      for word in "${lines[@]:1}"; do
        if [[ $cur != [\'\"]* ]]; then
          printf -v word %q "$word"
        elif [[ $word == *[\'\"\$\`\\!]* ]]; then
          continue
        fi
        # Bash replaces only what follows the last = or : that is not in quotes.
        [[ $cur != [\'\"]* && $cur == *[=:]* ]] && word=${word#"${cur%"${cur##*[=:]}"}"}
        COMPREPLY+=("$word")
      done
      ;;
  esac
} && complete -F _allot allot
