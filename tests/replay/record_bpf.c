/*
 * record_bpf OUTPUT PROGRAM [ARGUMENT...]
 *
 * Saves the live source's records of a test program as replay data, and prints the number of
 * samples that BPF took. Needs root. No process settings are stored, so runtimes add no data.
 */
#include <inttypes.h>
#include <poll.h>

#include "../tools/exit_on_error.h"
#include "replay_data.h"
#include "session/launch.h"
#include "source/bpf/capture.h"

constexpr int POLL_INTERVAL_MS = 20;

static size_t get_record_size(const struct record_header *record, size_t sample_size)
{
	switch (record->kind) {
	case RECORD_SAMPLE:
		return sample_size;
	case RECORD_FORK:
	case RECORD_JOIN:
		return sizeof(struct process_record);
	case RECORD_EXEC:
		return sizeof(struct process_record) +
		       ((const struct process_record *)record)->command_line_size;
	case RECORD_MAPPING:
		return sizeof(struct mapping_record) +
		       strlen(((const struct mapping_record *)record)->path) + 1;
	default:
		return sizeof(*record);
	}
}

/* Moves the pids above REPLAY_PID_BASE, and sets the weight to 1 so that totals are counts. */
static void normalize_record(struct record_header *record)
{
	struct process_record *process = (void *)record;

	record->pid += REPLAY_PID_BASE;
	if (record->kind == RECORD_SAMPLE) {
		((struct sample_header *)record)->tid += REPLAY_PID_BASE;
		((struct sample_header *)record)->weight = 1;
	} else if (record->kind == RECORD_MAPPING) {
		((struct mapping_record *)record)->tid += REPLAY_PID_BASE;
	} else if (record->kind == RECORD_FORK || record->kind == RECORD_EXEC ||
		   record->kind == RECORD_JOIN) {
		process->tid += REPLAY_PID_BASE;
		process->parent_pid += REPLAY_PID_BASE;
	}
}

/* The side-band covers the whole machine, so only the records of `pid` are kept. */
static void copy_batch(struct record_source *source, uint32_t pid, struct buffer *data)
{
	const struct record_header *record;
	size_t sample_size = 0;

	exit_on_error(source->begin_batch(source));
	while ((record = source->next_record(source, &sample_size))) {
		size_t size = get_record_size(record, sample_size);

		if (record->pid == pid)
			normalize_record(
				memcpy(replay_data_add_record(data, *record, size), record, size));
	}
	replay_data_end_batch(data, source->watermark_ns);
}

/* Returns the number of samples taken. */
static uint64_t copy_counters(struct capture *capture, struct buffer *data)
{
	struct record_source *source = capture_get_source(capture);
	uint64_t sample_count = 0;

	for (uint32_t cpu = 0; cpu < source->cpu_count; cpu++) {
		struct loss_count lost = source->get_loss_total(source, cpu, false);

		lost.weight = lost.count;
		replay_data_add_loss(data, (struct replay_loss){.cpu = cpu, .increment = lost});
		sample_count += programs_get_cpu_state(capture_get_programs(capture), cpu)->taken;
	}
	return sample_count;
}

int main(int argc, char **argv)
{
	scoped(buffer) struct buffer data = {};
	struct capture *capture;
	struct launch command = {};

	if (argc < 3)
		errx(2, "usage: record_bpf OUTPUT PROGRAM [ARGUMENT...]");
	exit_on_error(launch_prepare(
		&(struct launch_options){.arguments = argv + 2, .keeps_stdout = true}, &command));

	struct capture_options options = {
		.command_pid = command.pid,
		.event = CPU_CLOCK_EVENT,
		.frequency = DEFAULT_FREQUENCY,
		.max_stack_size = DEFAULT_MAX_STACK_SIZE,
	};
	struct record_header fork_header = {
		.kind = RECORD_FORK,
		.pid = command.pid + REPLAY_PID_BASE,
		.time_ns = clock_get_time_ns(),
	};

	exit_on_error(capture_create(&options, &capture));
	replay_data_add_process(&data, fork_header, "record_bpf");
	capture_set_sampling(capture, true);
	exit_on_error(launch_start(&command));
	while (!poll(&(struct pollfd){command.pid_fd, POLLIN}, 1, POLL_INTERVAL_MS))
		copy_batch(capture_get_source(capture), command.pid, &data);
	capture_set_sampling(capture, false);
	printf("%" PRIu64 "\n", copy_counters(capture, &data));
	copy_batch(capture_get_source(capture), command.pid, &data);
	capture_destroy(capture);
	exit_on_error(replay_data_save(argv[1], &data));
	return launch_wait(&command);
}
