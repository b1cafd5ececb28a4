#compdef unspool
# Completion of unspool for zsh. Commands, options and formats come from the program's own --help.

local program=${~words[1]} line name action
local -a lines summaries formats specs match mbegin mend
local -x ARGP_HELP_FMT=rmargin=1000,opt-doc-col=60

if ((CURRENT == 2)); then
	lines=(${(f)"$($program --help)"})
	for line in $lines; do
		[[ $line = (#b)'  '([a-z]##)' '##([^ ]*) ]] && summaries+=("$match[1]:$match[2]")
	done
	_describe command summaries
	return
fi

local -i dashes=${words[(i)--]}
if ((dashes < CURRENT)); then
	shift dashes words
	((CURRENT -= dashes))
	_normal
	return
fi

formats=(${(f)"$($program convert --help | sed -n '/^Formats:/,$s/^  \([^ ]*\).*/\1/p')"})
lines=(${(f)"$($program $words[2] --help 2>/dev/null)"})
for line in $lines; do
	# Names, the argument, and the description.
	[[ $line = (#b)'  '' '#(-[^ ,=]##(, --[^ =]##|))(=[^ ]##|)'  '' '#([^ ]*) ]] || continue
	local names=$match[1] argument=${match[3]#=} description=${match[4]//(#b)([][\\])/\\$match[1]}
	case $names:$argument in
	--format:*) action="($formats)" ;;
	--frames:*) action='(all user language)' ;;
	*:DIR) action='_files -/' ;;
	*:FILE* | *:PATH) action=_files ;;
	*:PID*) action='_sequence _pids' ;;
	*) action=' ' ;;
	esac
	for name in ${(s:, :)names}; do
		if [[ -z $argument ]]; then
			specs+=("${name}[$description]")
		else
			[[ $name = --* ]] && name+== || name+=+
			specs+=("*${name}[$description]:${argument//:/\\:}:$action")
		fi
	done
done

shift words
((CURRENT--))
_arguments -s $specs '*:file:_files'
