# Fills in the manual page: @VERSION@, and @COMMANDS@ from each command's --help.

function escape(text) {
	gsub(/\\/, "\\e", text)
	gsub(/-/, "\\-", text)
	gsub(/'/, "\\(aq", text)
	gsub(/`/, "\\(ga", text)
	return "\\&" text
}

# An indented line is a term and its meaning, with two spaces or more between them.
function print_item(line,    gap) {
	sub(/^ +/, "", line)
	gap = index(line "  ", "  ")
	print ".TP\n\\fB" escape(substr(line, 1, gap - 1)) "\\fR"
	line = substr(line, gap)
	sub(/^ +/, "", line)
	print escape(line)
}

function print_command(name,    help, line) {
	help = "ARGP_HELP_FMT=rmargin=1000,opt-doc-col=60,no-dup-args-note " program " " name " --help"
	print ".SS " name
	while ((help | getline line) > 0) {
		if (sub(/^Usage: /, "", line))
			print "\\fB" escape(line) "\\fR"
		else if (line ~ /--(help|usage|verbose)  / || line ~ /^ *$/)
			continue
		else if (line ~ /^  /)
			print_item(line)
		else if (sub(/^ /, "", line))
			print ".PP\n\\fI" escape(line) "\\fR"
		else
			print ".PP\n" escape(line)
	}
	if (close(help))
		exit 1
}

$0 == "@COMMANDS@" {
	list = program " --help"
	while ((list | getline) > 0)
		if (/^  [a-z]/)
			print_command($1)
	if (close(list))
		exit 1
	next
}

{
	sub(/@VERSION@/, version)
	print
}
