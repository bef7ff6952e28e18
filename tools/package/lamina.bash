# shellcheck shell=bash
# Completion for bash, and for zsh after `autoload bashcompinit; bashcompinit`. Commands and flags come from --help.

_lamina() {
  local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} program=${COMP_WORDS[0]} choices=''
  # `--device=c` comes as three words.
  if [[ $word == = ]]; then
    word=''
  elif [[ $previous == = ]]; then
    previous=${COMP_WORDS[COMP_CWORD - 2]}
  fi
  if [[ $word == -* ]]; then
    local command=()
    if ((COMP_CWORD > 1)); then command=("${COMP_WORDS[1]}"); fi
    choices=$("$program" "${command[@]}" --help 2>/dev/null | sed -n 's/^  \(-h,\)\{0,1\}\(--[a-z-]*\).*/\2/p')
  elif ((COMP_CWORD == 1)); then
    choices=$("$program" --help 2>/dev/null | sed -n '/^Subcommands:/,$s/^  \([a-z][a-z]*\) .*/\1/p')
  elif [[ $previous == --device ]]; then
    choices='auto cpu cuda reference'
  elif [[ $previous == --quantize ]]; then
    choices='int8 int8_weights'
  fi
  # shellcheck disable=SC2207  # zsh has no mapfile, and no choice has a space
  COMPREPLY=($(compgen -W "$choices" -- "$word"))
}

# Where nothing matches, files are offered.
complete -o default -F _lamina lamina
