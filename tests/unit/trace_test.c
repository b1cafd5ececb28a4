/* Random events are written in both encodings, and must read back the same. */
#include <inttypes.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/hash.h"
#include "format/format.h"
#include "format/trace_reader.h"
#include "profile/calls.h"
#include "unit.h"

enum { FIRST_BLOCK_END = 480 }; /* at most */

/* Serializes each event by value, so that ids do not matter. */
struct log {
	struct sink sink;
	struct profile *profile;
	struct buffer text;
	size_t largest_memory;
};

static void log_string(struct log *log, string_id id)
{
	buffer_printf(&log->text, " '%" PRIx64 "'",
		      XXH3_64bits(profile_get_string(log->profile, id),
				  profile_get_string_size(log->profile, id)));
}

static void log_numbers(struct log *log, const char *label, const uint64_t *numbers, size_t count)
{
	buffer_append_string(&log->text, label);
	for (size_t i = 0; i < count; i++)
		buffer_printf(&log->text, " %" PRIu64, numbers[i]);
}

#define LOG(log, label, ...) \
	log_numbers(log, label, (uint64_t[]){__VA_ARGS__}, ARRAY_SIZE(((uint64_t[]){__VA_ARGS__})))

static void log_process(struct log *log, process_id id)
{
	const struct process *process = profile_get_process(log->profile, id);

	LOG(log, " process", process->start_ns, process->pid, process->parent_pid, process->uid);
	log_string(log, process->name);
	log_string(log, process->command_line);
	log_string(log, process->cgroup);
}

static void log_thread(struct log *log, thread_id id)
{
	const struct thread *thread = profile_get_thread(log->profile, id);

	LOG(log, " thread", thread->tid);
	log_string(log, thread->name);
	log_process(log, thread->process);
}

static void log_frame(struct log *log, frame_id id)
{
	const struct frame *frame = profile_get_frame(log->profile, id);
	const struct module *module = profile_get_module(log->profile, frame->module);

	LOG(log, " frame", frame->address, frame->function_start, frame->line, frame->kind,
	    frame->unnamed, module->identity, module->file_offset, module->load_bias);
	log_string(log, frame->name);
	log_string(log, frame->file);
	log_string(log, module->path);
	log_string(log, module->build_id);
}

static void log_stack(struct log *log, stack_id id)
{
	struct stack stack = profile_get_stack(log->profile, id);

	for (size_t i = 0; i < stack.depth; i++)
		log_frame(log, stack.frames[i]);
}

static void log_sample(struct log *log, const struct sample *sample)
{
	const struct activities *activities =
		profile_get_activities(log->profile, sample->activities);
	struct label_set set = profile_get_label_set(log->profile, sample->labels);
	const struct related *related = profile_get_related(log->profile, sample->related);

	LOG(log, "\nsample", sample->time_ns / NS_PER_US, sample->weight, sample->cpu, sample->mode,
	    sample->status, sample->wait, sample->phase, activities->bits, sample->type,
	    sample->wait_flags, sample->waker);
	for (size_t bit = 0; bit < MAX_ACTIVITIES; bit++)
		if (activities->names[bit])
			log_string(log, activities->names[bit]);
	log_thread(log, sample->thread);
	log_stack(log, sample->stack);
	for (size_t i = 0; i < set.count; i++) {
		LOG(log, " label", set.labels[i].number);
		log_string(log, set.labels[i].key);
		log_string(log, set.labels[i].text);
		log_string(log, set.labels[i].unit);
	}
	log_thread(log, related->thread);
	log_stack(log, related->stack);
}

static void log_recording(struct log *log, const struct recording *begin)
{
	LOG(log, "\nbegin", begin->start_ns, begin->start_realtime_ns, begin->start_monotonic_ns,
	    begin->types.default_index, begin->frequency, begin->period, begin->cpu_count);
	for (size_t i = 0; i < begin->types.count; i++)
		buffer_printf(&log->text, " %s/%s/%d", begin->types.items[i].name,
			      begin->types.items[i].unit, begin->types.items[i].aggregation);
	buffer_printf(&log->text, " %s,%s,%s,%s", begin->event_name, begin->host_name,
		      begin->kernel_release, begin->machine);
	for (size_t i = 0; i < begin->label_count; i++)
		buffer_printf(&log->text, " %s=%s", begin->labels[i].key, begin->labels[i].value);
}

/* Lines may come at any time, so they are compared when a segment is complete, in no order. */
static void log_lines(struct log *log)
{
	uint64_t sum = 0;

	for (frame_id id = 1; id <= intern_get_count(&log->profile->frames); id++) {
		struct source_lines source = frame_get_calls(log->profile, id).source;
		size_t start = log->text.size;

		for (size_t i = 0; i < source.count; i++) {
			log_frame(log, id);
			log_string(log, source.lines[i].function);
			log_string(log, source.lines[i].file);
			LOG(log, " line", source.lines[i].line);
		}
		sum += source.count ? XXH3_64bits(log->text.data + start, log->text.size - start) :
				      0;
		log->text.size = start;
	}
	LOG(log, "\nlines", sum);
}

static struct error *log_accept(struct sink *sink, const struct event *event)
{
	struct log *log = container_of(sink, struct log, sink);
	const struct loss *loss = &event->loss;

	log->largest_memory = MAX(log->largest_memory, profile_get_memory(log->profile));
	if (event->kind == EVENT_BEGIN)
		log_recording(log, event->begin);
	if (event->kind == EVENT_SAMPLE)
		log_sample(log, &event->sample);
	if (event->kind == EVENT_LOSS) {
		LOG(log, "\nloss", loss->time_ns, loss->count, loss->weight, loss->cpu, loss->cause,
		    loss->wait, loss->type);
		log_thread(log, loss->thread);
	}
	if (event->kind == EVENT_EXIT) {
		LOG(log, "\nexit", event->exit.time_ns);
		log_process(log, event->exit.process);
	}
	if (event->kind == EVENT_SYSTEM)
		buffer_printf(&log->text, "\nsystem %" PRIu64 " %d %a", event->system.time_ns,
			      event->system.measure, event->system.value);
	if (event->kind == EVENT_PAUSE)
		LOG(log, "\npause", event->pause.start_ns, event->pause.end_ns);
	if (event->kind == EVENT_CLEAR || event->kind == EVENT_END)
		log_lines(log);
	if (event->kind == EVENT_END)
		LOG(log, "\nend", event->end_ns);
	return nullptr;
}

static void log_release(struct log *log)
{
	profile_destroy(log->profile);
	buffer_release(&log->text);
}

static struct log log_create(void)
{
	return (struct log){{.accept = log_accept, .streams = true}, profile_create()};
}

static uint32_t generate_below(uint32_t limit)
{
	return lrand48() % limit;
}

/* Deterministic in `key`, so that entries recur. The result has any width, and is often 0. */
static uint64_t derive_number(uint64_t key, uint64_t field)
{
	uint64_t hash = XXH3_64bits_withSeed(&key, sizeof(key), field);

	return hash % 4 ? hash >> (hash >> 2) % 64 : 0;
}

static string_id derive_string(struct profile *profile, uint64_t key)
{
	uint64_t bytes[] = {derive_number(key, 100), derive_number(key, 101), key};

	return profile_add_bytes(profile, bytes, 1 + key % sizeof(bytes));
}

static string_id derive_optional_string(struct profile *profile, uint64_t key)
{
	return key ? derive_string(profile, key) : 0;
}

static frame_id generate_frame(struct profile *profile)
{
	uint32_t key = generate_below(300), file = key % 7;
	struct module module = {derive_string(profile, file % 5),
				derive_optional_string(profile, file % 3), derive_number(file, 1),
				derive_number(file, 2), derive_number(file, 3)};
	struct frame frame = {.kind = key % 8 > FRAME_MARKER ? FRAME_NATIVE : key % 8,
			      .name = derive_string(profile, key % 41)};

	if (frame.kind == FRAME_NATIVE || frame.kind == FRAME_KERNEL) {
		frame.module = profile_add_module(profile, &module);
		frame.address = derive_number(key, 4);
	}
	frame.function_start = frame.kind == FRAME_NATIVE ? derive_number(key % 82, 5) : 0;
	frame.file = derive_optional_string(profile, key % 3);
	frame.line = derive_number(key, 6);
	frame.unnamed = key % 11 == 0;
	return profile_add_frame(profile, &frame);
}

static process_id generate_process(struct profile *profile)
{
	uint32_t key = generate_below(6);
	struct process process = {derive_number(key % 4, 1),
				  key % 2,
				  derive_number(key, 2),
				  derive_number(key, 3),
				  derive_optional_string(profile, key % 5),
				  derive_optional_string(profile, derive_number(key, 4)),
				  derive_optional_string(profile, key)};

	return profile_add_process(profile, &process);
}

static thread_id generate_thread(struct profile *profile, uint32_t threads)
{
	struct thread thread = {generate_process(profile), generate_below(threads),
				derive_optional_string(profile, generate_below(2))};

	return profile_add_thread(profile, &thread);
}

static uint32_t generate_cpu(void)
{
	return (uint32_t[]){0, 1, 4095, 4096, CPU_UNKNOWN}[generate_below(5)];
}

enum { FIRST_OTHER_TYPE = SAMPLE_TYPE_OFF_CPU + 1, TYPE_COUNT = FIRST_OTHER_TYPE + 2 };

static struct sample_types generate_types(void)
{
	struct sample_types types =
		sample_types_make_for_event("page-faults", generate_below(2), true);

	types.items[types.count++] = (struct sample_type){"alloc_space", BYTES_UNIT};
	types.items[types.count++] =
		(struct sample_type){"call", NANOSECONDS_UNIT, AGGREGATION_DURATION};
	types.default_index = generate_below(TYPE_COUNT);
	return types;
}

static uint8_t generate_type_index(enum wait_kind wait)
{
	return wait || generate_below(2) ? wait_kind_get_type(wait) :
					   FIRST_OTHER_TYPE + generate_below(2);
}

static label_set_id generate_label_set(struct profile *profile)
{
	struct sample_label labels[3];
	size_t count = generate_below(2) * generate_below(ARRAY_SIZE(labels) + 1);

	for (size_t i = 0; i < count; i++)
		labels[i] = (struct sample_label){
			.key = derive_string(profile, i),
			.text = derive_optional_string(profile, generate_below(3)),
			.unit = derive_optional_string(profile, generate_below(2)),
			.number = (int64_t)generate_below(3) - 1};
	return profile_add_label_set(profile, labels, count);
}

static related_id generate_related(struct profile *profile, uint32_t threads)
{
	struct related related = {.thread = generate_below(4) ? 0 :
								generate_thread(profile, threads)};

	if (!generate_below(4))
		related.stack = profile_add_stack(
			profile, (frame_id[]){generate_frame(profile), generate_frame(profile)}, 2);
	return related.thread || related.stack ? profile_add_related(profile, &related) : 0;
}

static struct sample generate_sample(struct profile *profile, uint64_t time_ns, uint32_t threads)
{
	struct activities activities = {.bits = derive_number(generate_below(5), 1)};
	enum wait_kind wait = generate_below(3) ? WAIT_NONE : generate_below(WAIT_KIND_COUNT);
	frame_id frames[8];
	size_t depth = 1 + generate_below(generate_below(2) ? 1 : ARRAY_SIZE(frames));

	for (size_t i = 0; i < depth; i++)
		frames[i] = generate_frame(profile);
	for (size_t bit = 0; bit < MAX_ACTIVITIES; bit++)
		activities.names[bit] =
			activities.bits >> bit & 1 ? derive_string(profile, bit) : 0;
	return (struct sample){
		.time_ns = time_ns,
		.weight = generate_below(2) ? NS_PER_MS : derive_number(lrand48(), 1) / 4,
		.thread = generate_thread(profile, threads),
		.stack = profile_add_stack(profile, frames, depth),
		.activities = activities.bits ? profile_add_activities(profile, &activities) : 0,
		.cpu = generate_cpu(),
		.mode = generate_below(3),
		.status = generate_below(STACK_STATUS_COUNT),
		.wait = wait,
		.phase = generate_below(PHASE_COUNT),
		.labels = generate_label_set(profile),
		.related = generate_related(profile, threads),
		.type = generate_type_index(wait),
		.wait_flags = generate_below(WAIT_ALL_FLAGS + 1),
		.waker = generate_below(WAKER_KIND_COUNT),
	};
}

/* Sets or replaces the lines of the latest frame, if it is native. */
static struct event generate_lines(struct profile *profile)
{
	const struct frame *frame = profile_get_frame(profile, intern_get_count(&profile->frames));
	struct source_line lines[3];

	if (frame->kind != FRAME_NATIVE || !frame->module)
		return (struct event){EVENT_FLUSH};
	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		lines[i] = (struct source_line){derive_optional_string(profile, generate_below(4)),
						derive_optional_string(profile, generate_below(4)),
						generate_below(3)};
	profile_set_lines(profile, frame->module, frame->address,
			  (struct source_lines){lines, generate_below(4)});
	return (struct event){EVENT_SYMBOLS, .symbols = {frame->module, frame->address}};
}

static struct event generate_event(struct profile *profile, uint64_t time_ns, uint32_t threads)
{
	enum wait_kind wait = generate_below(2) * generate_below(WAIT_KIND_COUNT);

	switch (generate_below(16)) {
	case 0:
		return (struct event){
			EVENT_LOSS,
			.loss = {time_ns, generate_below(4), lrand48(),
				 generate_below(2) ? generate_thread(profile, threads) : 0,
				 generate_cpu(), generate_below(LOSS_CAUSE_COUNT), wait,
				 generate_type_index(wait)}};
	case 1:
		return (struct event){EVENT_EXIT, .exit = {time_ns, generate_process(profile)}};
	case 2:
		return (struct event){EVENT_SYSTEM,
				      .system = {time_ns, generate_below(SYSTEM_MEASURE_COUNT),
						 generate_below(2) * drand48()}};
	case 3:
		return (struct event){EVENT_PAUSE,
				      .pause = {time_ns, time_ns + generate_below(5000)}};
	case 4:
		return generate_lines(profile);
	default:
		return (struct event){EVENT_SAMPLE,
				      .sample = generate_sample(profile, time_ns, threads)};
	}
}

struct source {
	struct log log;
	struct sink *writer;
};

static void send_event(struct source *source, struct event event)
{
	assert_no_error(sink_send(&source->log.sink, &event));
	assert_no_error(sink_send(source->writer, &event));
	if (event.kind == EVENT_CLEAR)
		profile_clear(source->log.profile);
}

static void send_segment(struct source *source, uint64_t *time_ns, uint32_t events,
			 uint32_t threads)
{
	struct profile *profile = source->log.profile;

	send_event(source, (struct event){EVENT_SAMPLE,
					  .sample = generate_sample(profile, *time_ns, threads)});
	while (events--) {
		*time_ns += generate_below(NS_PER_MS);
		send_event(source, generate_event(profile, *time_ns - generate_below(2 * NS_PER_MS),
						  threads));
	}
}

static void send_recording(struct source *source, uint32_t events, uint32_t threads)
{
	static const struct label labels[] = {{"team", "db"}, {"", ""}};
	uint64_t time_ns = NS_PER_SECOND + lrand48() * 999;
	struct recording recording = {time_ns,
				      lrand48(),
				      time_ns - generate_below(NS_PER_SECOND),
				      "page-faults",
				      generate_types(),
				      generate_below(1000),
				      generate_below(2) * NS_PER_MS,
				      generate_below(9),
				      "host",
				      "",
				      "riscv64",
				      labels,
				      generate_below(3),
				      .has_full_command_lines = true};

	send_event(source, (struct event){EVENT_BEGIN, .begin = &recording});
	for (uint32_t segments = 1 + generate_below(3); segments; segments--) {
		if (intern_get_count(&source->log.profile->stacks))
			send_event(source, (struct event){EVENT_CLEAR});
		send_segment(source, &time_ns, events, threads);
	}
	send_event(source, (struct event){EVENT_END, .end_ns = time_ns + 1});
}

static struct sink *create_writer(const char *name, struct profile *profile, struct output *output)
{
	const struct format *format;

	assert_no_error(format_select(name, "", &format));
	return format->create_sink(&(struct format_options){profile, output});
}

static void read_into_log(int fd, struct log *log)
{
	lseek(fd, 0, SEEK_SET);
	assert_no_error(trace_read(fd, "trace", log->profile, &log->sink));
}

static void assert_same_lines(char *expected, char *actual)
{
	while (expected || actual)
		assert_string_equal(strsep(&expected, "\n") ?: "(none)",
				    strsep(&actual, "\n") ?: "(none)");
}

static void check_round_trip(const char *format, long seed, uint32_t events, uint32_t threads)
{
	scoped(fd) int fd = memfd_create("trace", 0);
	scoped(output) struct output *output = output_create_from_fd(fd, "trace");
	scoped(log) struct log read = log_create();
	struct source source = {log_create()};

	srand48(seed);
	source.writer = create_writer(format, source.log.profile, output);
	for (uint32_t inputs = 1 + generate_below(2); inputs; inputs--)
		send_recording(&source, events, threads);
	send_event(&source, (struct event){EVENT_FINISH});
	read_into_log(fd, &read);
	assert_same_lines(buffer_get_string(&source.log.text), buffer_get_string(&read.text));
	sink_destroy(source.writer);
	log_release(&source.log);
}

static void test_events_survive_round_trip(void **format)
{
	for (long seed = 0; seed < 20; seed++)
		check_round_trip(*format, seed, seed * 10, 2);
	/* Several blocks, and more threads than there are sequences. */
	check_round_trip(*format, 100, 3000, 100);
}

static void test_memory_is_bounded_by_segment(void **format)
{
	scoped(fd) int fd = memfd_create("trace", 0);
	scoped(output) struct output *output = output_create_from_fd(fd, "trace");
	scoped(log) struct log streamed = log_create(), kept = log_create();
	struct source source = {log_create()};

	srand48(1);
	source.writer = create_writer(*format, source.log.profile, output);
	for (int i = 0; i < 30; i++)
		send_recording(&source, 100, 1 << 20);
	send_event(&source, (struct event){EVENT_FINISH});
	kept.sink.streams = false;
	read_into_log(fd, &streamed);
	read_into_log(fd, &kept);
	assert_true(streamed.largest_memory * 3 < kept.largest_memory);
	sink_destroy(source.writer);
	log_release(&source.log);
}

/* Reads `fd` with stderr captured, and sets `warned` if a warning was printed. */
static struct error *read_capturing_warnings(int fd, struct log *log, bool *warned)
{
	scoped(fd) int saved = dup(STDERR_FILENO), messages = memfd_create("messages", 0);

	*warned = false;
	lseek(fd, 0, SEEK_SET);
	if (saved < 0 || messages < 0)
		return error_from_errno("cannot redirect stderr");
	dup2(messages, STDERR_FILENO);

	struct error *err = trace_read(fd, "trace", log->profile, &log->sink);

	dup2(saved, STDERR_FILENO);
	*warned = lseek(messages, 0, SEEK_CUR) > 0;
	return err;
}

static void test_truncated_file_is_read_to_last_complete_packet(void **format)
{
	scoped(fd) int fd = memfd_create("trace", 0);
	scoped(output) struct output *output = output_create_from_fd(fd, "trace");
	struct source source = {log_create()};
	size_t previous = SIZE_MAX, steps = 0;

	srand48(2);
	source.writer = create_writer(*format, source.log.profile, output);
	send_recording(&source, 4, 2);
	send_event(&source, (struct event){EVENT_FINISH});
	for (off_t size = (off_t)output_get_size(output); size--;) {
		scoped(log) struct log read = log_create();
		bool warned;

		assert_int_equal(ftruncate(fd, size), 0);

		struct error *err = read_capturing_warnings(fd, &read, &warned);
		/* The log's last two lines are those of EVENT_END. */
		const char *text = buffer_get_string(&read.text), *end = strstr(text, "\nend");
		size_t length = end ? (char *)memrchr(text, '\n', end - text) - text : 0;

		assert_true(err ? !*text && size < FIRST_BLOCK_END : warned && end);
		assert_true(length <= previous);
		assert_true(strncmp(text, buffer_get_string(&source.log.text), length) == 0);
		steps += length < previous;
		previous = length;
		error_destroy(err);
	}
	assert_true(steps > 5);
	sink_destroy(source.writer);
	log_release(&source.log);
}

static void test_header_is_read_despite_later_corruption(void **state)
{
	scoped(fd) int fd = memfd_create("trace", 0);
	scoped(output) struct output *output = output_create_from_fd(fd, "trace");
	scoped(log) struct log log = log_create();
	struct sink *writer = create_writer("perfetto", log.profile, output);
	struct recording recording = {.start_realtime_ns = 42,
				      .event_name = "cycles",
				      .types = sample_types_make_for_event("cycles", false, false),
				      .host_name = "",
				      .kernel_release = "",
				      .machine = ""};
	struct recording *header;

	assert_error(trace_read_header(fd, "trace", &header), EINVAL);
	assert_null(header);
	assert_no_error(sink_send(writer, &(struct event){EVENT_BEGIN, .begin = &recording}));
	assert_no_error(sink_send(writer, &(struct event){EVENT_END, .end_ns = 1}));
	assert_no_error(sink_signal(writer, EVENT_FINISH));
	sink_destroy(writer);
	assert_int_equal(write(fd, "corrupt", 7), 7);
	lseek(fd, 0, SEEK_SET);
	assert_error(trace_read(fd, "trace", log.profile, &log.sink), EBADMSG);
	lseek(fd, 0, SEEK_SET);
	assert_no_error(trace_read_header(fd, "trace", &header));
	assert_int_equal(header->start_realtime_ns, 42);
	assert_string_equal(header->event_name, "cycles");
	recording_destroy(header);
}

static void test_directory_input_is_reported(void **state)
{
	scoped(log) struct log log = log_create();
	struct error *err = trace_read_path("/", log.profile, &log.sink);

	assert_string_equal(err->message, "cannot read /: it is a directory");
	error_destroy(err);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_prestate(test_events_survive_round_trip, "perfetto"),
		cmocka_unit_test_prestate(test_events_survive_round_trip, "perfetto-streaming"),
		cmocka_unit_test_prestate(test_truncated_file_is_read_to_last_complete_packet,
					  "perfetto"),
		cmocka_unit_test_prestate(test_truncated_file_is_read_to_last_complete_packet,
					  "perfetto-streaming"),
		cmocka_unit_test(test_header_is_read_despite_later_corruption),
		cmocka_unit_test(test_directory_input_is_reported),
		cmocka_unit_test_prestate(test_memory_is_bounded_by_segment, "perfetto"),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
