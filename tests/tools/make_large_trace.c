/*
 * Writes a large trace that looks like a C++ server's, the same each time.
 *
 *   make_large_trace OUTPUT SAMPLES STACKS [FORMAT]
 */
#include "base/clock.h"
#include "base/hash.h"
#include "base/units.h"
#include "exit_on_error.h"
#include "format/format.h"

enum { FUNCTIONS = 5000, CALL_SITES = 4, THREADS = 16, LEAST_DEPTH = 12, MOST_DEPTH = 48 };

/* Returns an index below `limit`, skewed towards 0 to model hot functions and stacks. */
static size_t generate_skewed_index(size_t limit)
{
	double uniform = drand48();

	return (size_t)(uniform * uniform * uniform * (double)limit);
}

static frame_id add_frame(struct profile *profile, size_t site)
{
	size_t function = site / CALL_SITES;
	scoped(memory) char *name = alloc_printf(
		"engine::stage%zu::Worker<std::vector<item%zu>>::step_%zu(Context const&)",
		function % 37, function % 11, function);
	struct module module = {profile_add_string(profile, "/usr/bin/app"),
				profile_add_string(profile, "0123456789abcdefghij")};
	uint64_t start = 0x1000 + (XXH3_64bits(name, strlen(name)) & 0xfffff00);

	return profile_add_frame(profile, &(struct frame){start + site % CALL_SITES * 24, start,
							  profile_add_module(profile, &module),
							  profile_add_string(profile, name)});
}

/* Each stack shares its root end with an earlier one. */
static void add_stack(struct profile *profile, const frame_id *sites)
{
	uint32_t known = intern_get_count(&profile->stacks);
	struct stack parent = profile_get_stack(profile, known ? 1 + lrand48() % known : 0);
	frame_id frames[MOST_DEPTH];
	size_t dropped = 1 + generate_skewed_index(8), added = 1 + generate_skewed_index(14);
	size_t depth = parent.depth - MIN(parent.depth, dropped);
	size_t length = MIN(MAX(depth + added, LEAST_DEPTH), MOST_DEPTH);

	memcpy(frames, parent.frames, depth * sizeof(*frames));
	while (depth < length)
		frames[depth++] = sites[generate_skewed_index(FUNCTIONS * CALL_SITES)];
	profile_add_stack(profile, frames, length);
}

/* Each process has four threads. */
static thread_id add_thread(struct profile *profile, uint32_t number)
{
	char command_line[] = "engine\0--shard\0?";
	scoped(memory) char *worker = alloc_printf("worker-%u", number % 4);

	command_line[sizeof(command_line) - 2] = '0' + number / 4;

	struct process process = {
		.pid = 100 + number - number % 4,
		.parent_pid = 1,
		.uid = 1000,
		.name = profile_add_string(profile, "engine"),
		.command_line = profile_add_bytes(profile, command_line, sizeof(command_line) - 1),
	};
	struct thread thread = {profile_add_process(profile, &process), 100 + number,
				number % 4 ? profile_add_string(profile, worker) : process.name};

	return profile_add_thread(profile, &thread);
}

static const struct recording recording = {
	.start_ns = NS_PER_SECOND,
	.start_realtime_ns = 1700000000 * NS_PER_SECOND,
	.start_monotonic_ns = NS_PER_SECOND,
	.event_name = "cpu-clock",
	.types = {{{CPU_TYPE_NAME, NANOSECONDS_UNIT}}, .count = 1},
	.frequency = 1000,
	.period = NS_PER_MS,
	.cpu_count = 8,
	.host_name = "testhost",
	.kernel_release = "6.1.0",
	.machine = "x86_64",
	.has_full_command_lines = true,
};

static struct error *send_events(struct profile *profile, struct sink *sink, uint64_t samples,
				 uint64_t stacks)
{
	static frame_id sites[FUNCTIONS * CALL_SITES];
	thread_id threads[THREADS];
	uint64_t used = 0, now_ns = recording.start_ns;

	TRY(sink_send(sink, &(struct event){EVENT_BEGIN, .begin = &recording}));
	for (size_t i = 0; i < ARRAY_SIZE(sites); i++)
		sites[i] = add_frame(profile, i);
	for (size_t i = 0; i < THREADS; i++)
		threads[i] = add_thread(profile, i);
	while (intern_get_count(&profile->stacks) < MIN(stacks, samples))
		add_stack(profile, sites);
	for (uint64_t i = 0; i < samples; i++) {
		/* New stacks appear evenly, and each is used at least once. */
		stack_id stack =
			used * samples <= i * stacks ? ++used : 1 + generate_skewed_index(used);
		size_t thread = lrand48() % 8 ? stack % THREADS : lrand48() % THREADS;

		now_ns += 120 * NS_PER_US + lrand48() % (10 * NS_PER_US);

		struct sample sample = {now_ns,
					recording.period,
					threads[thread],
					stack,
					.cpu = thread % 8,
					.mode = CPU_MODE_USER,
					.phase = PHASE_RUNNING};

		TRY(sink_send(sink, &(struct event){EVENT_SAMPLE, .sample = sample}));
	}
	TRY(sink_send(sink, &(struct event){EVENT_END, .end_ns = now_ns}));
	return sink_signal(sink, EVENT_FINISH);
}

int main(int argc, char **argv)
{
	scoped(profile) struct profile *profile = profile_create();
	scoped(output) struct output *output = nullptr;
	scoped(sink) struct sink *sink = nullptr;
	const struct format *format;
	uint64_t samples, stacks;

	if (argc != 4 && argc != 5)
		errx(2, "usage: make_large_trace OUTPUT SAMPLES STACKS [FORMAT]");
	exit_on_error(units_parse_integer(argv[2], 0, UINT32_MAX, &samples));
	exit_on_error(units_parse_integer(argv[3], 1, UINT32_MAX, &stacks));
	exit_on_error(format_select(argv[4], argv[1], &format));
	exit_on_error(output_create(argv[1], &output));
	exit_on_error(format_create_sink(format, &(struct format_options){profile, output}, &sink));
	srand48(1);
	exit_on_error(send_events(profile, sink, samples, stacks));
	exit_on_error(output_publish(output));
	return 0;
}
