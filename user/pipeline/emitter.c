#include "pipeline/emitter.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "pipeline/call_entry.h"
#include "pipeline/interner.h"
#include "pipeline/wait_builder.h"

#define LINES_POLL_INTERVAL_NS (100 * NS_PER_MS)
#define LINES_TIMEOUT_NS (10 * NS_PER_SECOND)

/* The tables hold a few minutes of samples, within these bounds. */
enum { TABLE_BYTES_PER_HZ = 20 << 10, MIN_TABLE_BYTES = 2 << 20, MAX_TABLE_BYTES = 8 << 20 };

struct emitter {
	struct emitter_options options;
	pthread_t thread;
	struct error *error;
	atomic_bool has_failed;
	struct interner interner;
	struct native_name_cache name_cache;
	struct wait_builder waits;
	size_t max_size;
	size_t retained_size; /* of the tables just after they were cleared */
	uint64_t end_ns;
	struct line_service_totals line_totals;
};

static void store_error(struct emitter *emitter, struct error *err)
{
	if (!err)
		return;
	emitter->error = err;
	emitter->has_failed = true;
}

static void send_event(struct emitter *emitter, struct event event)
{
	if (event.kind == EVENT_SAMPLE)
		event.sample.type = event.sample.type ?: wait_kind_get_type(event.sample.wait);
	else if (event.kind == EVENT_LOSS)
		event.loss.type = event.loss.type ?: wait_kind_get_type(event.loss.wait);
	if (!emitter->error)
		store_error(emitter, sink_send(emitter->options.sink, &event));
}

static void send_resolved_lines(struct emitter *emitter)
{
	vector_for_each(symbols, &emitter->interner.naming.resolved_symbols)
		send_event(emitter, (struct event){.kind = EVENT_SYMBOLS, .symbols = *symbols});
	emitter->interner.naming.resolved_symbols.count = 0;
}

static void send_sample(struct emitter *emitter, struct sample sample)
{
	struct loss loss = {sample.time_ns, 1,		sample.weight, sample.thread, sample.cpu,
			    LOSS_RING_FULL, sample.wait};

	if (sample.stack)
		send_event(emitter, (struct event){.kind = EVENT_SAMPLE, .sample = sample});
	else
		send_event(emitter, (struct event){.kind = EVENT_LOSS, .loss = loss});
}

static void emit_sample(struct emitter *emitter, const struct queued *entry)
{
	const struct queued_sample *queued = &entry->sample;
	struct sample sample = interner_add(&emitter->interner, entry);

	if (queued->flags & SAMPLE_WAKE) {
		wait_builder_add_wake(&emitter->waits, queued,
				      (struct related){sample.thread, sample.stack});
	} else if (sample.wait) {
		struct wait_parts parts = wait_builder_complete(&emitter->waits, queued, sample);

		if (parts.blocked.weight)
			send_sample(emitter, parts.blocked);
		if (parts.runnable.weight)
			send_sample(emitter, parts.runnable);
	} else {
		send_sample(emitter, sample);
	}
}

static void retire_process(struct emitter *emitter, struct process_metadata *metadata)
{
	if (metadata->exited_ns && metadata->id_generation == emitter->interner.naming.generation)
		send_event(emitter, (struct event){.kind = EVENT_EXIT,
						   .exit = {metadata->exited_ns, metadata->id}});
	buffer_release(&metadata->command_line);
	buffer_release(&metadata->cgroup);
	free(metadata);
}

static void poll_lines(struct emitter *emitter)
{
	if (!emitter->error)
		store_error(emitter, line_service_poll(emitter->name_cache.lines));
}

static void emit_entry(struct emitter *emitter, const struct queued *entry)
{
	switch (entry->kind) {
	case QUEUED_SAMPLE:
		if (!emitter->error)
			emit_sample(emitter, entry);
		break;
	case QUEUED_EVENT:
		if (entry->event.kind == EVENT_BEGIN)
			emitter->interner.has_full_command_lines =
				entry->event.begin->has_full_command_lines;
		if (entry->event.kind == EVENT_FLUSH)
			poll_lines(emitter);
		if (entry->event.kind == EVENT_END)
			emitter->end_ns = entry->event.end_ns;
		else if (entry->event.kind == EVENT_CALL)
			send_event(emitter,
				   (struct event){EVENT_CALL, .call = call_entry_intern(
								      entry, &emitter->interner)});
		else
			send_event(emitter, entry->event);
		break;
	case QUEUED_OWNER_RETIRED:
		entry->owner->destroy(entry->owner, &emitter->interner.naming);
		break;
	case QUEUED_PROCESS_RETIRED:
		retire_process(emitter, entry->process);
		break;
	}
	send_resolved_lines(emitter);
}

static void clear_ids(struct emitter *emitter)
{
	interner_clear_ids(&emitter->interner);
	native_name_cache_clear_ids(&emitter->name_cache);
}

static void enforce_table_limit(struct emitter *emitter)
{
	if (!emitter->options.sink->streams ||
	    interner_get_memory(&emitter->interner) < emitter->max_size + emitter->retained_size)
		return;
	send_event(emitter, (struct event){.kind = EVENT_CLEAR});
	wait_builder_clear_profile(&emitter->waits);
	clear_ids(emitter);
	emitter->retained_size = interner_get_memory(&emitter->interner);
}

static void complete_output(struct emitter *emitter)
{
	struct line_service *lines = emitter->name_cache.lines;

	if (!emitter->error)
		store_error(emitter,
			    line_service_finish(lines, clock_get_time_ns() + LINES_TIMEOUT_NS));
	send_event(emitter, (struct event){.kind = EVENT_END, .end_ns = emitter->end_ns});
	send_event(emitter, (struct event){.kind = EVENT_FINISH});
	emitter->line_totals = line_service_totals(lines);
	if (emitter->line_totals.error_message)
		emitter->line_totals.error_message =
			alloc_string(emitter->line_totals.error_message);
}

static void *run_emitter(void *argument)
{
	struct emitter *emitter = argument;
	const struct emitter_options *options = &emitter->options;
	scoped(line_service) struct line_service *lines =
		line_service_create(&options->lines, options->profile, options->sink);
	scoped(buffer) struct buffer batch = {0};
	uint64_t timeout_ns = 0;

	pthread_setname_np(pthread_self(), "unspool-output");
	emitter->name_cache.lines = lines;
	while (queue_take(options->natives->queue, timeout_ns, &batch)) {
		for (size_t offset = 0; offset < batch.size;) {
			const struct queued *entry = (const void *)(batch.data + offset);

			emit_entry(emitter, entry);
			enforce_table_limit(emitter); /* one batch can add gigabytes of names */
			offset += entry->size;
		}
		poll_lines(emitter);
		timeout_ns = line_service_is_busy(lines) ? LINES_POLL_INTERVAL_NS : 0;
	}
	if (emitter->end_ns)
		complete_output(emitter);
	return nullptr;
}

struct error *emitter_start(const struct emitter_options *options, struct emitter **out)
{
	scoped(memory) struct emitter *emitter = NEW(struct emitter);

	emitter->options = *options;
	options->natives->name_cache = &emitter->name_cache;
	emitter->options.lines.io_worker_pool = options->natives->io_worker_pool;
	emitter->max_size =
		MIN(MAX(options->samples_per_second * TABLE_BYTES_PER_HZ, MIN_TABLE_BYTES),
		    MAX_TABLE_BYTES);
	emitter->waits.profile = options->profile;
	emitter->interner.naming.profile = options->profile;
	emitter->interner.naming.include_lines = options->lines.lines;
	emitter->interner.naming.generation = 1;
	errno = pthread_create(&emitter->thread, nullptr, run_emitter, emitter);
	if (errno)
		return error_from_errno("cannot start the output thread");
	*out = TAKE(emitter);
	return nullptr;
}

bool emitter_has_failed(const struct emitter *emitter)
{
	return emitter->has_failed;
}

struct error *emitter_finish(struct emitter *emitter, struct line_service_totals *lines)
{
	pthread_join(emitter->thread, nullptr);

	struct error *err = emitter->error;

	*lines = emitter->line_totals;
	clear_ids(emitter);
	native_name_cache_deinit(&emitter->name_cache);
	wait_builder_deinit(&emitter->waits);
	free(emitter);
	return err;
}
