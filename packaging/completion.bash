# Completion for ampc. The commands, options and choices come from `ampc --help`, so they are those of that release.
# shellcheck shell=bash

_ampc() {
    local word=$2 option=$3 help argument words=''
    help=$("$1" --help 2>/dev/null) || return
    # Bash splits --option=value at the sign.
    [[ $option != = ]] || option=${COMP_WORDS[COMP_CWORD - 2]}
    [[ $word != = ]] || word=
    argument=$(awk -v option="$option" '{ sub(/^  (-., )?/, ""); split($0, part, "[ ]") }
        /^--/ && part[1] == option { print part[2] }' <<<"$help")

    if [[ $argument == *FILE || $option == -o ]]; then
        return # with no reply, Bash offers files
    elif [[ $argument ]]; then
        compopt +o default 2>/dev/null
        [[ $argument != [a-z]* ]] || words=${argument//|/ }
    elif [[ $word == -* ]]; then
        words=$(sed -nE 's/^  (-., )?(--[a-z-]+).*/\2/p' <<<"$help")
    elif ((COMP_CWORD == 1)); then
        words=$(sed -nE 's/^  ampc ([a-z]+) .*/\1/p' <<<"$help")
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
    # A command is optional, so a model may stand in its place.
    if ((COMP_CWORD == 1 && ${#COMPREPLY[@]} > 0)) && [[ $word != -* ]]; then
        compopt -o filenames 2>/dev/null
        mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "$word")
    fi
}

complete -o default -F _ampc ampc
