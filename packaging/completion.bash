# Completion of unspool for bash. Commands, options and formats come from the program's own --help.

# _unspool_help PROGRAM COMMAND: one line an option.
_unspool_help() {
	ARGP_HELP_FMT=rmargin=1000 "$1" "$2" --help 2>/dev/null
}

_unspool() {
	local cur prev words cword split index help choices
	_init_completion -s || return
	local program=${words[0]/#\~/$HOME}

	for ((index = 2; index < COMP_CWORD; index++)); do
		if [[ ${COMP_WORDS[index]} == -- ]]; then
			_command_offset $((index + 1))
			return
		fi
	done

	if ((cword == 1)); then
		choices="--help --version $("$program" --help | sed -n 's/^  \([a-z]\+\) .*/\1/p')"
		COMPREPLY=($(compgen -W "$choices" -- "$cur"))
		return
	fi

	help=$(_unspool_help "$program" "${words[1]}")
	local argument=
	if [[ $prev =~ ^-[-a-zA-Z]+$ && $help =~ \ $prev(,\ --[-a-z]+)?=([^ ]+) ]]; then
		argument=${BASH_REMATCH[2]}
	fi
	case $prev:$argument in
	--format:?*)
		choices=$(_unspool_help "$program" convert | sed -n '/^Formats:/,$s/^  \([^ ]*\).*/\1/p')
		COMPREPLY=($(compgen -W "$choices" -- "$cur"))
		;;
	--frames:?*) COMPREPLY=($(compgen -W 'all user language' -- "$cur")) ;;
	*:DIR) _filedir -d ;;
	*:FILE* | *:PATH) _filedir ;;
	*:PID*) _pids ;;
	*:?*) ;;
	*)
		if [[ $cur == -* ]]; then
			choices=$(sed -n 's/^  \(-., \|    \)\(--[-a-z]*=\?\).*/\2/p' <<<"$help")
			COMPREPLY=($(compgen -W "$choices" -- "$cur"))
			[[ ${COMPREPLY-} != *= ]] || compopt -o nospace
		else
			_filedir
		fi
		;;
	esac
} && complete -F _unspool unspool
