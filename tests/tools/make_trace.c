/*
 * Writes a trace without recording anything.
 *
 *   make_trace [--format FORMAT] OUTPUT < SCRIPT
 *
 * Each line of a script is a command, words, and KEY=VALUE settings, with spaces between them. \xNN
 * is any byte: use it for a space, "=", ";" or "\" in a name. Numbers are as in C, and times are
 * nanoseconds. A line that starts with "#" is a comment. Defaults are in brackets.
 *
 *   label KEY VALUE		for the next `begin`
 *   type NAME UNIT aggregation=[sum]|duration default=1
 *				for the next `begin`, after the types of its event and waits
 *   begin start=[1 s] realtime=[2023-11-14] monotonic=[start] event=[cpu-clock] frequency=[1000]
 *	   period=[1000000] weight_is_time=[1] waits=[0] cpus=[2] host= kernel= machine=
 *	   full_cmdline=[1]	implied by the first event. With an empty event, only `type`s exist.
 *   process PID NAME start=[0] parent=[1] uid=[1000] cmdline=(\x00 between arguments) cgroup=
 *				also makes its main thread current
 *   thread TID NAME		of the last `process`; becomes current
 *   module ID PATH build_id=(raw bytes) identity= offset= bias=
 *   frame ID NAME kind=[native]|kernel|interpreted|jit|marker module=ID address= start=[address]
 *	   file= line= unnamed=1
 *   lines FRAME FUNCTION FILE LINE [FUNCTION FILE LINE]...
 *				outermost first; "-" is no function or file. May follow the samples.
 *   sample FRAME;FRAME;... time=[after the last one] count=[1] weight=[period] cpu=[0]
 *	   mode=[user]|kernel|unknown status=[0] wait=[cpu]|runnable|lock|disk|network|...
 *	   phase=[unknown]|startup|running|shutdown activities=BIT:NAME;BIT:NAME
 *	   type=[the first, or off_cpu for a wait] labels=KEY:TEXT;KEY:NUMBER:UNIT
 *	   related=FRAME;FRAME;... related_tid= related_name= wait_flags=(enum wait_flag)
 *	   waker=[unknown]|thread|process|kernel|timer|interrupt
 *	   block=ID size=[weight]	after `begin heap=SESSION_ID attached=[0]`
 *				root first. A FRAME that is no ID is a function of /usr/bin/app,
 *				or of the kernel with "_[k]" after it, or a marker if in brackets.
 *   loss COUNT time= weight=[COUNT periods] cpu= cause=[ring]|queue wait= type= thread=[1]|0
 *   heap free|shrink|exit|untrack ID time= size=
 *   exit time=			of the last `process`
 *   system load|cpu|mains|booting|display|camera VALUE time=
 *   call NAME time= duration=[0] outcome=(enum call_outcome) count=[1] migrates=1
 *   pause START END
 *   flush
 *   clear			definitions survive it
 *   end time=[after the last event]	implied by the script's end; another `begin` may follow
 */
#include "base/clock.h"
#include "base/hash.h"
#include "exit_on_error.h"
#include "format/format.h"

struct word {
	const char *key; /* nullptr unless it is a setting */
	char *text;	 /* with its escapes */
};

struct line {
	char *text;
	VECTOR(struct word) words;
};

/* Definitions are kept as lines and interned at each use, so that they outlast a clear. */
struct script {
	struct profile *profile;
	struct sink *sink;
	VECTOR(struct line *) lines;
	struct intern_table ids; /* "frame ID", "module ID", "lines ID" */
	VECTOR(const struct line *) line_of_id;
	const struct line *process, *thread;
	VECTOR(struct label) labels;
	VECTOR(const struct line *) type_lines;
	struct sample_types types; /* of the current recording */
	struct intern_table texts;
	bool has_begun, is_open;
	uint64_t period, now_ns;
};

static void append_unescaped(struct buffer *out, const char *text)
{
	for (; *text; text++) {
		if (text[0] == '\\' && text[1] == 'x' && text[2] && text[3]) {
			buffer_append_char(out,
					   strtoul((char[]){text[2], text[3], 0}, nullptr, 16));
			text += 3;
		} else {
			buffer_append_char(out, *text);
		}
	}
}

static uint32_t intern_unescaped(struct intern_table *table, const char *text)
{
	scoped(buffer) struct buffer bytes = {0};

	append_unescaped(&bytes, text);
	return intern_add(table, bytes.data, bytes.size);
}

static string_id intern_string(struct script *script, const char *text)
{
	return intern_unescaped(&script->profile->strings, text);
}

static const char *unescape_text(struct script *script, const char *text)
{
	return intern_get_key(&script->texts, intern_unescaped(&script->texts, text));
}

static const char *get_word(const struct line *line, size_t index)
{
	if (index >= line->words.count || line->words.items[index].key)
		errx(1, "%s needs more words", line->words.items[0].text);
	return line->words.items[index].text;
}

static const char *get_setting(const struct line *line, const char *key, const char *fallback)
{
	vector_for_each(item, &line->words)
		if (item->key && strcmp(item->key, key) == 0)
			return item->text;
	return fallback;
}

static uint64_t parse_number(const char *text)
{
	char *end;
	uint64_t value = strtoull(text, &end, 0);

	if (*end || !*text)
		errx(1, "'%s' is not a number", text);
	return value;
}

static uint64_t get_number(const struct line *line, const char *key, uint64_t fallback)
{
	return get_setting(line, key, nullptr) ? parse_number(get_setting(line, key, nullptr)) :
						 fallback;
}

/* Returns the index of `name` in `choices`, each of which is followed by a space. */
static unsigned find_choice(const char *name, const char *choices)
{
	for (unsigned index = 0; *choices; index++, choices = strchr(choices, ' ') + 1)
		if (strncmp(choices, name, strlen(name)) == 0 && choices[strlen(name)] == ' ')
			return index;
	errx(1, "'%s' is unknown here", name);
}

static const struct line **find_definition(struct script *script, const char *kind, const char *id)
{
	scoped(memory) char *key = alloc_printf("%s %s", kind, id);

	return vector_get_or_extend(&script->line_of_id,
				    intern_add(&script->ids, key, strlen(key)));
}

static module_id resolve_module(struct script *script, const char *id)
{
	const struct line *line = *find_definition(script, "module", id);

	if (!line)
		errx(1, "there is no module '%s'", id);
	return profile_add_module(
		script->profile,
		&(struct module){
			.path = intern_string(script, get_word(line, 2)),
			.build_id = intern_string(script, get_setting(line, "build_id", "")),
			.identity = get_number(line, "identity", 0),
			.file_offset = get_number(line, "offset", 0),
			.load_bias = get_number(line, "bias", 0),
		});
}

/* Returns the frame for a name that has no `frame` command. */
static struct frame make_default_frame(struct script *script, const char *name,
				       enum frame_kind kind)
{
	struct frame frame = {.kind = kind, .name = intern_string(script, name)};
	struct module module = {
		.path = intern_string(script, kind == FRAME_KERNEL ? "kernel" : "/usr/bin/app")};

	if (kind == FRAME_NATIVE) {
		module.build_id = intern_string(script, "0123456789abcdefghij");
		frame.address = frame.function_start =
			0x1000 + (XXH3_64bits(name, strlen(name)) & 0xfffff00);
	}
	if (kind == FRAME_NATIVE || kind == FRAME_KERNEL)
		frame.module = profile_add_module(script->profile, &module);
	return frame;
}

static struct frame resolve_frame(struct script *script, const char *id)
{
	const struct line *line = *find_definition(script, "frame", id);
	size_t length = strlen(id);

	if (!line && length > 4 && strcmp(id + length - 4, "_[k]") == 0) {
		scoped(memory) char *name = alloc_copy(id, length - 4);

		return make_default_frame(script, name, FRAME_KERNEL);
	}
	if (!line)
		return make_default_frame(script, id,
					  *id == '[' && id[length - 1] == ']' ? FRAME_MARKER :
										FRAME_NATIVE);

	struct frame frame =
		make_default_frame(script, get_word(line, 2),
				   find_choice(get_setting(line, "kind", "native"),
					       "native kernel interpreted jit marker "));

	if (get_setting(line, "module", nullptr))
		frame.module = resolve_module(script, get_setting(line, "module", nullptr));
	frame.address = get_number(line, "address", frame.address);
	frame.function_start =
		frame.kind == FRAME_NATIVE ? get_number(line, "start", frame.address) : 0;
	frame.file = intern_string(script, get_setting(line, "file", ""));
	frame.line = get_number(line, "line", 0);
	frame.unnamed = get_number(line, "unnamed", 0);
	return frame;
}

static string_id intern_optional_string(struct script *script, const char *text)
{
	return strcmp(text, "-") == 0 ? 0 : intern_string(script, text);
}

static void set_lines(struct script *script, const struct frame *frame, const struct line *line)
{
	scoped(vector) VECTOR(struct source_line) lines = {0};

	for (size_t i = 2; i < line->words.count; i += 3)
		vector_push(&lines, (struct source_line){
					    intern_optional_string(script, get_word(line, i)),
					    intern_optional_string(script, get_word(line, i + 1)),
					    parse_number(get_word(line, i + 2))});
	profile_set_lines(script->profile, frame->module, frame->address,
			  (struct source_lines){lines.items, lines.count});
}

static stack_id parse_stack(struct script *script, const char *names)
{
	scoped(vector) VECTOR(frame_id) frames = {0};
	scoped(memory) char *copy = alloc_string(names);

	for (char *rest = copy, *id; (id = strsep(&rest, ";"));) {
		struct frame frame = resolve_frame(script, id);
		const struct line *lines = *find_definition(script, "lines", id);

		if (lines)
			set_lines(script, &frame, lines);
		vector_push(&frames, profile_add_frame(script->profile, &frame));
	}
	return profile_add_stack(script->profile, frames.items, frames.count);
}

static activities_id parse_activities(struct script *script, const char *list)
{
	scoped(memory) char *copy = alloc_string(list);
	struct activities activities = {0};

	for (char *rest = *copy ? copy : nullptr, *item; (item = strsep(&rest, ";"));) {
		unsigned bit = parse_number(strsep(&item, ":")) % MAX_ACTIVITIES;

		activities.bits |= 1U << bit;
		activities.names[bit] = intern_string(script, item ?: "");
	}
	return activities.bits ? profile_add_activities(script->profile, &activities) : 0;
}

static label_set_id parse_labels(struct script *script, const char *list)
{
	scoped(memory) char *copy = alloc_string(list);
	scoped(vector) VECTOR(struct sample_label) labels = {};

	for (char *rest = *copy ? copy : nullptr, *item; (item = strsep(&rest, ";"));) {
		struct sample_label label = {.key = intern_string(script, strsep(&item, ":"))};
		const char *value = strsep(&item, ":") ?: "";

		label.text = item ? 0 : intern_string(script, value);
		label.number = item ? (int64_t)parse_number(value) : 0;
		label.unit = intern_string(script, item ?: "");
		vector_push(&labels, label);
	}
	return profile_add_label_set(script->profile, labels.items, labels.count);
}

static process_id get_current_process(struct script *script)
{
	const struct line *line = script->process;

	return profile_add_process(
		script->profile,
		&(struct process){
			.start_ns = get_number(line, "start", 0),
			.pid = parse_number(get_word(line, 1)),
			.parent_pid = get_number(line, "parent", 1),
			.uid = get_number(line, "uid", 1000),
			.name = intern_string(script, get_word(line, 2)),
			.command_line = intern_string(script, get_setting(line, "cmdline", "")),
			.cgroup = intern_string(script, get_setting(line, "cgroup", "")),
		});
}

static thread_id get_current_thread(struct script *script)
{
	return profile_add_thread(
		script->profile, &(struct thread){
					 .process = get_current_process(script),
					 .tid = parse_number(get_word(script->thread, 1)),
					 .name = intern_string(script, get_word(script->thread, 2)),
				 });
}

static related_id parse_related(struct script *script, const struct line *line)
{
	const char *frames = get_setting(line, "related", nullptr);
	struct thread thread = {get_current_process(script), get_number(line, "related_tid", 0),
				intern_string(script, get_setting(line, "related_name", ""))};
	struct related related = {thread.tid ? profile_add_thread(script->profile, &thread) : 0,
				  frames ? parse_stack(script, frames) : 0};

	return related.thread || related.stack ? profile_add_related(script->profile, &related) : 0;
}

static struct sample_types parse_types(struct script *script, const struct line *begin_line,
				       const char *event_name)
{
	struct sample_types types = {};

	if (*event_name)
		types = sample_types_make_for_event(event_name,
						    get_number(begin_line, "weight_is_time", 1),
						    get_number(begin_line, "waits", 0));
	if (get_number(begin_line, "heap", 0))
		heap_add_types(&types);
	vector_for_each(line, &script->type_lines) {
		if (types.count == MAX_SAMPLE_TYPES)
			errx(1, "expected at most %zu sample types", MAX_SAMPLE_TYPES);
		if (get_number(*line, "default", 0))
			types.default_index = types.count;
		types.items[types.count++] = (struct sample_type){
			unescape_text(script, get_word(*line, 1)),
			unescape_text(script, get_word(*line, 2)),
			find_choice(get_setting(*line, "aggregation", "sum"), "sum duration ")};
	}
	script->type_lines.count = 0;
	return types;
}

static void send_event(struct script *script, struct event event)
{
	exit_on_error(sink_send(script->sink, &event));
}

static void begin_recording(struct script *script, const struct line *line)
{
	uint64_t start_ns = get_number(line, "start", NS_PER_SECOND);
	struct recording recording = {
		.start_ns = start_ns,
		.start_realtime_ns = get_number(line, "realtime", 1700000000 * NS_PER_SECOND),
		.start_monotonic_ns = get_number(line, "monotonic", start_ns),
		.event_name = unescape_text(script, get_setting(line, "event", "cpu-clock")),

		.has_full_command_lines = get_number(line, "full_cmdline", 1),
		.frequency = get_number(line, "frequency", 1000),
		.period = get_number(line, "period", NS_PER_MS),
		.cpu_count = get_number(line, "cpus", 2),
		.host_name = unescape_text(script, get_setting(line, "host", "testhost")),
		.kernel_release = unescape_text(script, get_setting(line, "kernel", "6.1.0")),
		.machine = unescape_text(script, get_setting(line, "machine", "x86_64")),
		.labels = script->labels.items,
		.label_count = script->labels.count,
		.heap = {get_number(line, "heap", 0), get_number(line, "attached", 0)},
	};

	recording.types = script->types = parse_types(script, line, recording.event_name);
	send_event(script, (struct event){EVENT_BEGIN, .begin = &recording});
	script->labels.count = 0;
	script->has_begun = script->is_open = true;
	script->period = recording.period;
	script->now_ns = start_ns;
}

static enum wait_kind parse_wait_kind(const struct line *line)
{
	return find_choice(get_setting(line, "wait", "cpu"),
			   "cpu runnable lock disk network sleep other pipe child condition ");
}

static uint8_t parse_type_index(struct script *script, const struct line *line)
{
	const char *name =
		get_setting(line, "type", parse_wait_kind(line) ? OFF_CPU_TYPE_NAME : nullptr);
	int index = name ? sample_types_find(&script->types, unescape_text(script, name)) : 0;

	if (index < 0)
		errx(1, "the recording has no sample type '%s'", name);
	return index;
}

static void send_samples(struct script *script, const struct line *line)
{
	struct sample sample = {
		.time_ns = get_number(line, "time", script->now_ns),
		.weight = get_number(line, "weight", script->period),
		.thread = get_current_thread(script),
		.stack = parse_stack(script, get_word(line, 1)),
		.activities = parse_activities(script, get_setting(line, "activities", "")),
		.cpu = get_number(line, "cpu", 0),
		.mode = find_choice(get_setting(line, "mode", "user"), "unknown user kernel "),
		.status = get_number(line, "status", 0) % STACK_STATUS_COUNT,
		.wait = parse_wait_kind(line),
		.phase = find_choice(get_setting(line, "phase", "unknown"),
				     "unknown startup running shutdown "),
		.labels = parse_labels(script, get_setting(line, "labels", "")),
		.related = parse_related(script, line),
		.type = parse_type_index(script, line),
		.wait_flags = get_number(line, "wait_flags", 0),
		.waker = find_choice(get_setting(line, "waker", "unknown"),
				     "unknown thread process kernel timer interrupt "),
	};

	sample.block.id = get_number(line, "block", 0);
	sample.block.size = sample.block.id ? get_number(line, "size", sample.weight) : 0;
	for (uint64_t left = get_number(line, "count", 1); left; left--) {
		send_event(script, (struct event){EVENT_SAMPLE, .sample = sample});
		sample.time_ns += sample.wait ? sample.weight : NS_PER_MS;
	}
	script->now_ns = MAX(script->now_ns, sample.time_ns);
}

static void send_loss(struct script *script, const struct line *line)
{
	struct loss loss = {
		.time_ns = get_number(line, "time", script->now_ns),
		.count = parse_number(get_word(line, 1)),
		.weight = get_number(line, "weight",
				     parse_number(get_word(line, 1)) * script->period),
		.thread = get_number(line, "thread", 1) ? get_current_thread(script) : 0,
		.cpu = get_number(line, "cpu", 0),
		.cause = find_choice(get_setting(line, "cause", "ring"), "ring queue "),
		.wait = parse_wait_kind(line),
		.type = parse_type_index(script, line),
	};

	send_event(script, (struct event){EVENT_LOSS, .loss = loss});
}

static void send_heap_change(struct script *script, const struct line *line)
{
	struct heap_change change = {
		.time_ns = get_number(line, "time", script->now_ns),
		.block_id = parse_number(get_word(line, 2)),
		.remaining_size = get_number(line, "size", 0),
		.action = find_choice(get_word(line, 1), "free shrink exit untrack "),
	};

	send_event(script, (struct event){EVENT_HEAP, .heap = change});
}

static void send_call(struct script *script, const struct line *line)
{
	struct timed_call call = {
		.start_ns = get_number(line, "time", script->now_ns),
		.duration_ns = get_number(line, "duration", 0),
		.count = get_number(line, "count", 1),
		.thread = get_current_thread(script),
		.name = intern_string(script, get_word(line, 1)),
		.outcome = get_number(line, "outcome", CALL_RETURNED),
		.can_migrate = get_number(line, "migrates", 0),
	};

	script->now_ns = MAX(script->now_ns, timed_call_get_end(&call));
	send_event(script, (struct event){EVENT_CALL, .call = call});
}

static void send_lines(struct script *script, const struct line *line)
{
	struct frame frame = resolve_frame(script, get_word(line, 1));

	set_lines(script, &frame, line);
	send_event(script, (struct event){EVENT_SYMBOLS, .symbols = {frame.module, frame.address}});
}

static void clear_tables(struct script *script)
{
	if (!script->sink->streams)
		return;
	send_event(script, (struct event){EVENT_CLEAR});
	profile_clear(script->profile);
}

static void end_recording(struct script *script, uint64_t end_ns)
{
	send_event(script, (struct event){EVENT_END, .end_ns = end_ns});
	script->is_open = false;
}

static bool is_command(const struct line *line, const char *command)
{
	return strcmp(get_word(line, 0), command) == 0;
}

static void run_event(struct script *script, const struct line *line)
{
	if (!script->is_open)
		begin_recording(script, &(struct line){0});

	uint64_t time_ns = get_number(line, "time", script->now_ns);

	if (is_command(line, "sample"))
		send_samples(script, line);
	else if (is_command(line, "loss"))
		send_loss(script, line);
	else if (is_command(line, "heap"))
		send_heap_change(script, line);
	else if (is_command(line, "call"))
		send_call(script, line);
	else if (is_command(line, "exit"))
		send_event(script, (struct event){EVENT_EXIT,
						  .exit = {time_ns, get_current_process(script)}});
	else if (is_command(line, "system"))
		send_event(script,
			   (struct event){
				   EVENT_SYSTEM,
				   .system = {time_ns,
					      find_choice(get_word(line, 1),
							  "load cpu mains booting display camera "),
					      strtod(get_word(line, 2), nullptr)}});
	else if (is_command(line, "pause"))
		send_event(script,
			   (struct event){EVENT_PAUSE, .pause = {parse_number(get_word(line, 1)),
								 parse_number(get_word(line, 2))}});
	else if (is_command(line, "flush"))
		send_event(script, (struct event){EVENT_FLUSH});
	else if (is_command(line, "clear"))
		clear_tables(script);
	else if (is_command(line, "end"))
		end_recording(script, time_ns);
	else
		errx(1, "there is no command '%s'", get_word(line, 0));
}

static void run_line(struct script *script, const char *text)
{
	struct line *line = NEW(struct line);
	char *rest = line->text = alloc_string(text);

	vector_push(&script->lines, line);
	for (char *item; (item = strsep(&rest, " \t\r\n"));) {
		const char *key = strchr(item, '=') ? strsep(&item, "=") : nullptr;

		if (key || *item)
			vector_push(&line->words, (struct word){key, item});
	}
	if (!line->words.count || *text == '#')
		return;
	if (is_command(line, "process")) {
		script->process = script->thread = line;
	} else if (is_command(line, "thread")) {
		script->thread = line;
	} else if (is_command(line, "type")) {
		vector_push(&script->type_lines, line);
	} else if (is_command(line, "label")) {
		vector_push(&script->labels,
			    (struct label){unescape_text(script, get_word(line, 1)),
					   unescape_text(script, get_word(line, 2))});
	} else if (is_command(line, "module") || is_command(line, "frame") ||
		   is_command(line, "lines")) {
		*find_definition(script, get_word(line, 0), get_word(line, 1)) = line;
		if (is_command(line, "lines") && script->is_open)
			send_lines(script, line);
	} else if (is_command(line, "begin")) {
		if (script->is_open)
			end_recording(script, script->now_ns);
		begin_recording(script, line);
	} else {
		run_event(script, line);
	}
}

static void run_script(struct script *script)
{
	scoped(memory) char *text = nullptr;
	size_t capacity = 0;

	run_line(script, "process 100 app");
	while (getline(&text, &capacity, stdin) >= 0)
		run_line(script, text);
	if (!script->has_begun)
		run_line(script, "begin");
}

static void script_release(struct script *script)
{
	vector_for_each(line, &script->lines) {
		free((*line)->text);
		free((*line)->words.items);
		free(*line);
	}
	free(script->lines.items);
	free(script->line_of_id.items);
	free(script->labels.items);
	free(script->type_lines.items);
	intern_table_release(&script->ids);
	intern_table_release(&script->texts);
	sink_destroy(script->sink);
	profile_destroy(script->profile);
}

int main(int argc, char **argv)
{
	scoped(output) struct output *output = nullptr;
	scoped(script) struct script script = {.profile = profile_create()};
	const char *format_name = nullptr;
	const struct format *format;

	if (argc > 2 && strcmp(argv[1], "--format") == 0) {
		format_name = argv[2];
		argc -= 2;
		argv += 2;
	}
	if (argc != 2)
		errx(2, "usage: make_trace [--format FORMAT] OUTPUT < SCRIPT");
	exit_on_error(format_select(format_name, argv[1], &format));
	exit_on_error(output_create(argv[1], &output));
	exit_on_error(format_create_sink(format, &(struct format_options){script.profile, output},
					 &script.sink));
	run_script(&script);
	if (script.is_open)
		end_recording(&script, script.now_ns);
	send_event(&script, (struct event){EVENT_FINISH});
	exit_on_error(output_publish(output));
	return 0;
}
