#include "cli/selection.h"

#include "cli/command.h"
#include "cli/frames_option.h"

enum {
	OPTION_THREAD = 1024,
	OPTION_FROM,
	OPTION_TO,
	OPTION_FOCUS,
	OPTION_IGNORE,
	OPTION_PHASE,
	OPTION_ACTIVITY,
	OPTION_MEASURE,
	OPTION_SLOWER_THAN,
	OPTION_DEBUG_DIR,
	OPTION_NO_INLINE,
	OPTION_WAIT_KIND,
};

static struct error *add_pids(struct filter_rules *rules, char *list)
{
	char *position;
	char *item = strtok_r(list, ", \t\r\n", &position);

	do {
		uint64_t pid;

		TRY(units_parse_integer(item ?: "", 0, UINT32_MAX, &pid));
		vector_push(&rules->pids, pid);
	} while (item && (item = strtok_r(nullptr, ", \t\r\n", &position)));
	return nullptr;
}

/* A comma may be a separator or part of a name, so both `list` and its items are added. */
static void add_names(string_list *names, const char *list)
{
	vector_push(names, alloc_string(list));
	while (*(list += strspn(list, ", "))) {
		size_t size = strcspn(list, ",");
		size_t trimmed = size;

		while (list[trimmed - 1] == ' ')
			trimmed--;
		vector_push(names, alloc_copy(list, trimmed));
		list += size;
	}
}

static struct error *add_phases(struct filter_rules *rules, char *list)
{
	char *position;
	char *item = strtok_r(list, ", ", &position);

	do {
		enum phase phase = 0;

		while (phase < PHASE_COUNT && strcasecmp(item ?: "", phase_get_name(phase)) != 0)
			phase++;
		if (phase == PHASE_COUNT)
			return error_create(
				EINVAL, "expected startup, running, shutdown or unknown, got '%s'",
				item ?: "");
		rules->phases |= 1U << phase;
	} while ((item = strtok_r(nullptr, ", ", &position)));
	return nullptr;
}

static struct error *add_wait_kinds(struct filter_rules *rules, char *list)
{
	char *position;
	char *item = strtok_r(list, ", ", &position);

	do {
		enum wait_kind kind = 0;

		if (!wait_kind_parse(item ?: "", &kind))
			return error_create(EINVAL,
					    "expected lock, condition, disk, network, pipe, child, "
					    "sleep, runnable, other or cpu, got '%s'",
					    item ?: "");
		rules->wait_kinds |= 1U << kind;
	} while ((item = strtok_r(nullptr, ", ", &position)));
	return nullptr;
}

static error_t parse_input_option(int key, const char *argument, struct selection *selection)
{
	path_list *directories = &selection->debug_directories;

	if (key == OPTION_DEBUG_DIR) {
		command_check_option("--debug-dir", debug_file_check_directory(argument));
		vector_push(directories, argument);
		selection->input.debug_search =
			(struct debug_search){directories->items, directories->count};
	} else if (key == OPTION_NO_INLINE) {
		selection->input.is_without_lines = true;
	} else {
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static struct error *set_threshold(uint64_t *threshold_ns, const char *text)
{
	TRY(units_parse_duration(text, threshold_ns));
	/* Every call takes longer than 1 ns, so 0 still selects all calls. */
	*threshold_ns = MAX(*threshold_ns, 1);
	return nullptr;
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	struct selection *selection = state->input;
	struct filter_rules *rules = &selection->rules;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &selection->frames;
		return 0;
	case ARGP_KEY_ARG:
		vector_push(&selection->paths, argument);
		return 0;
	case 'p':
		command_check_option("--pid", add_pids(rules, argument));
		return 0;
	case OPTION_THREAD:
		add_names(&rules->threads, argument);
		return 0;
	case OPTION_FROM:
		command_check_option("--from", time_spec_parse(argument, &selection->from));
		return 0;
	case OPTION_TO:
		command_check_option("--to", time_spec_parse(argument, &selection->to));
		return 0;
	case OPTION_FOCUS:
		vector_push(&rules->focus, alloc_string(argument));
		return 0;
	case OPTION_IGNORE:
		vector_push(&rules->ignore, alloc_string(argument));
		return 0;
	case OPTION_PHASE:
		command_check_option("--phase", add_phases(rules, argument));
		return 0;
	case OPTION_ACTIVITY:
		add_names(&rules->activities, argument);
		return 0;
	case OPTION_WAIT_KIND:
		command_check_option("--wait-kind", add_wait_kinds(rules, argument));
		return 0;
	case OPTION_SLOWER_THAN:
		command_check_option("--slower-than",
				     set_threshold(&selection->slower_than_ns, argument));
		return 0;
	case OPTION_MEASURE:
		selection->measure_name = argument;
		return 0;
	default:
		return parse_input_option(key, argument, selection);
	}
}

static const struct argp_option options[] = {
	{.doc = "Which samples count:"},
	{"pid", 'p', "PID,...", 0, "Only these processes"},
	{"thread", OPTION_THREAD, "THREAD,...", 0, "Only these threads, by id, name or pattern"},
	{"from", OPTION_FROM, "TIME", 0,
	 "From this time on: 1.5s after the start, -5m before the end, 03:12, "
	 "'2027-01-02 03:12:30' or @UNIX_TIME"},
	{"to", OPTION_TO, "TIME", 0, "Up to this time"},
	{"focus", OPTION_FOCUS, "FUNC", 0, "Only stacks with this function; may be repeated"},
	{"ignore", OPTION_IGNORE, "FUNC", 0, "No stacks with this function; may be repeated"},
	{"phase", OPTION_PHASE, "PHASE,...", 0, "Only startup, running or shutdown"},
	{"activity", OPTION_ACTIVITY, "NAME,...", 0, "Only during one of these activities"},
	{"wait-kind", OPTION_WAIT_KIND, "KIND,...", 0,
	 "Only these waits: lock, condition, disk, network, pipe, child, sleep, runnable or other"},
	{"slower-than", OPTION_SLOWER_THAN, "TIME", 0,
	 "Only inside the calls, timed by record --latency, that took longer: 10ms"},
	{"measure", OPTION_MEASURE, "MEASURE", 0,
	 "cpu, off-cpu, wall or another sample type of the trace (default: wall if recorded "
	 "with --wall, else cpu)"},
	{.doc = "For perf.data:"},
	{"debug-dir", OPTION_DEBUG_DIR, "DIR", 0,
	 "Look for binaries and debug files here too; may be repeated"},
	{"no-inline", OPTION_NO_INLINE, nullptr, 0,
	 "Do not read inlined functions and source lines"},
	{0},
};

static const struct argp_child children[] = {{&frames_option_argp}, {}};

const struct argp selection_argp = {options, parse_option, .children = children};

void selection_release(struct selection *selection)
{
	vector_deinit(&selection->paths);
	vector_deinit(&selection->debug_directories);
	filter_rules_deinit(&selection->rules);
}
