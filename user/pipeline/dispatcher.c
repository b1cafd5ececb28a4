#include "pipeline/dispatcher.h"

#include "pipeline/call_entry.h"
#include "pipeline/deferred_samples.h"
#include "pipeline/fileless_code.h"
#include "pipeline/heap_tracker.h"
#include "pipeline/sample_entry.h"
#include "pipeline/settings_sync.h"
#include "pipeline/wake_table.h"

constexpr uint64_t UNUSED_FILE_TIMEOUT_NS = 3 * NS_PER_SECOND;
constexpr size_t MAX_DIAGNOSTICS = 16;

struct dispatcher {
	struct record_source *source;
	struct intern_table *diagnostics;
	struct queue *queue;
	struct runtime_host host;
	struct binary_set *binaries;
	struct process_table *processes;
	struct stack_builder builder;
	struct code_owner *kernel_code;
	struct code_owner *oldest_kernel_code; /* that has not been retired */
	struct batch_summary batch;
	struct loss_accounting losses;
	struct call_entries calls;
	struct deferred_samples deferred;
	struct heap_tracker heap;
	struct wake_table deferred_wakes;
};

static void retire_runtime_owner(struct runtime_host *host, struct code_owner *owner)
{
	queue_retire_owner(container_of(host, struct dispatcher, host)->queue, owner);
}

static void add_diagnostic(struct runtime_host *host, const char *line)
{
	struct intern_table *diagnostics = container_of(host, struct dispatcher, host)->diagnostics;

	if (intern_get_count(diagnostics) < MAX_DIAGNOSTICS)
		intern_add(diagnostics, line, strlen(line));
}

static void retire_unused_kernel_code(struct dispatcher *dispatcher)
{
	const struct pending_sample *oldest = deferred_samples_get_oldest(&dispatcher->deferred);
	const struct code_owner *in_use = oldest ? oldest->kernel_code : dispatcher->kernel_code;

	while (dispatcher->oldest_kernel_code != in_use) {
		struct code_owner *unused = dispatcher->oldest_kernel_code;

		dispatcher->oldest_kernel_code = kernel_code_get_successor(unused);
		queue_retire_owner(dispatcher->queue, unused);
	}
}

static void send_feedback(struct dispatcher *dispatcher, const struct pending_sample *sample)
{
	struct record_source *source = dispatcher->source;
	const struct live_process *process = sample->process;
	struct process_state *state = process->state;

	if (dispatcher->builder.changed_links && source->store_linked_stacks)
		source->store_linked_stacks(source, sample->record->head.tid,
					    dispatcher->builder.changed_links);
	if (sample->record->window_count && !process->exited_ns && !process->replaced_ns &&
	    settings_sync_process(source, state, sample->record)) {
		dispatcher->batch.has_changed_settings = true;
		dispatcher->batch.needs_regular_polls |=
			settings_need_regular_polls(&state->settings);
	}
}

/* The output thread must get a wake before the wait that refers to it. */
static bool has_deferred_waker(const struct dispatcher *dispatcher,
			       const struct sample_header *head)
{
	return head->flags & SAMPLE_WAIT &&
	       wake_table_find(&dispatcher->deferred_wakes, head->waker);
}

static struct waker_reference get_wake_key(const struct sample_header *head)
{
	return wake_make_key(head->tid, head->header.time_ns);
}

static enum progress complete_sample(struct deferred_samples *deferred,
				     const struct pending_sample *sample, bool must_finish)
{
	struct dispatcher *dispatcher = container_of(deferred, struct dispatcher, deferred);
	enum stack_status status = STACK_COMPLETE;
	enum progress progress = COMPLETED;

	if (!must_finish && has_deferred_waker(dispatcher, &sample->record->head))
		return AWAITS_UNWINDING;
	if (pending_sample_has_stack(sample)) {
		struct stack_request request = {sample->record, sample->process->state,
						sample->space, must_finish};

		if (sample->process->awaits_exec_record && !must_finish)
			return AWAITS_UNWINDING;
		progress = stack_builder_run(&dispatcher->builder, &request, &status);
		send_feedback(dispatcher, sample);
	}
	if (progress == COMPLETED && sample->record->head.flags & SAMPLE_WAKE)
		wake_table_remove(&dispatcher->deferred_wakes,
				  wake_table_find(&dispatcher->deferred_wakes,
						  get_wake_key(&sample->record->head)));
	if (progress == COMPLETED)
		sample_entry_push(dispatcher->queue, &dispatcher->losses, sample,
				  &dispatcher->builder.frames, status);
	if (progress == COMPLETED && sample->block)
		heap_tracker_complete_block(&dispatcher->heap, sample->block);
	return progress;
}

struct dispatcher *dispatcher_create(const struct dispatcher_options *options,
				     struct native_context *natives)
{
	struct dispatcher *dispatcher = NEW(struct dispatcher);
	struct record_source *source = options->source;

	dispatcher->source = source;
	dispatcher->diagnostics = options->diagnostics;
	dispatcher->queue = natives->queue;
	dispatcher->calls = (struct call_entries){natives->queue, source->timed_function_names};
	dispatcher->host = (struct runtime_host){
		.io_worker_pool = natives->io_worker_pool,
		.process_access = source->process_access,
		.start_ns = clock_get_time_ns(),
		.anonymous_code = anonymous_code_create(),
		.retire = retire_runtime_owner,
		.add_diagnostic = add_diagnostic,
	};
	dispatcher->binaries = binary_set_create(natives->io_worker_pool, source->process_access,
						 native_code_retire);
	dispatcher->processes = process_table_create(&(struct process_table_options){
		.io_worker_pool = natives->io_worker_pool,
		.access = source->process_access,
		.binaries = dispatcher->binaries,
		.command_lines = options->command_lines,
		.retire = process_state_retire,
	});
	stack_builder_init(&dispatcher->builder, natives, dispatcher->host.anonymous_code,
			   source->arch, source->max_stack_size);
	dispatcher->kernel_code = kernel_code_create(source->kernel_namer);
	dispatcher->oldest_kernel_code = dispatcher->kernel_code;
	dispatcher->heap = (struct heap_tracker){natives->queue, options->allocation_type};
	dispatcher->deferred.complete = complete_sample;
	if (options->command_pid)
		process_table_expect(dispatcher->processes, options->command_pid);
	return dispatcher;
}

void dispatcher_retire_all(struct dispatcher *dispatcher)
{
	dispatcher_flush_deferred(dispatcher);
	process_table_clear(dispatcher->processes);

	bool is_idle = io_worker_pool_wait_until_idle(dispatcher->host.io_worker_pool);

	/* A finished snapshot releases its process, whose runtimes may then submit a last job. */
	process_table_clear(dispatcher->processes);
	if (is_idle)
		io_worker_pool_wait_until_idle(dispatcher->host.io_worker_pool);
	binary_set_expire(dispatcher->binaries, UINT64_MAX);
	retire_unused_kernel_code(dispatcher);
	queue_retire_owner(dispatcher->queue, dispatcher->kernel_code);
	queue_retire_owner(dispatcher->queue, dispatcher->host.anonymous_code);
}

void dispatcher_destroy(struct dispatcher *dispatcher)
{
	if (!dispatcher)
		return;
	process_table_destroy(dispatcher->processes);
	binary_set_destroy(dispatcher->binaries);
	stack_builder_deinit(&dispatcher->builder);
	wake_table_deinit(&dispatcher->deferred_wakes);
	heap_tracker_deinit(&dispatcher->heap);
	loss_accounting_deinit(&dispatcher->losses);
	free(dispatcher);
}

static void dispatch_sample(struct dispatcher *dispatcher, const struct sample_record *record,
			    size_t size)
{
	struct live_process *process = process_table_find(dispatcher->processes, &record->head);
	struct pending_sample sample = {
		.record = record,
		.size = size,
		.process = process,
		.space = live_process_get_space(process),
		.kernel_code = dispatcher->kernel_code,
	};

	if (record->head.flags & SAMPLE_ALLOCATION) {
		sample.block = heap_tracker_add_block(&dispatcher->heap, record, size);
		if (!sample.block)
			return;
	}
	process_state_get_or_create(process, dispatcher->queue, &dispatcher->host);
	dispatcher->batch.has_samples = true;
	if (record->head.flags & SAMPLE_WAKE)
		wake_table_add(&dispatcher->deferred_wakes, get_wake_key(&record->head));
	dispatcher->batch.has_deferred_samples |= deferred_samples_complete_or_defer(
		&dispatcher->deferred, &sample, dispatcher->source->watermark_ns);
}

static void dispatch_call(struct dispatcher *dispatcher, const struct call_record *record)
{
	struct live_process *process = process_table_find(dispatcher->processes, &record->head);

	process_state_get_or_create(process, dispatcher->queue, &dispatcher->host);
	call_entries_push(&dispatcher->calls, record, process);
}

/* For any record but a sample or a call. Returns true if it may allow a deferred sample to
 * complete. */
static bool dispatch_side_band(struct dispatcher *dispatcher, const struct record_header *record)
{
	heap_tracker_apply(&dispatcher->heap, record);
	if (record->kind == RECORD_KERNEL_CODE_FREED)
		dispatcher->kernel_code =
			kernel_code_create_successor(dispatcher->kernel_code, (const void *)record);
	else
		process_table_apply(dispatcher->processes, record);
	if (record->kind == RECORD_EXEC && ((const struct process_record *)record)->is_new_program)
		dispatcher->batch.has_new_program = true;
	return record->kind == RECORD_EXEC || record->kind == RECORD_EXIT;
}

static void advance_to_watermark(struct dispatcher *dispatcher, bool retry_all)
{
	uint64_t now_ns = dispatcher->source->watermark_ns;

	retry_all |= process_table_advance(dispatcher->processes, now_ns);
	deferred_samples_retry(&dispatcher->deferred, now_ns, retry_all);
	retire_unused_kernel_code(dispatcher);
	binary_set_expire(dispatcher->binaries, now_ns - MIN(now_ns, UNUSED_FILE_TIMEOUT_NS));
	io_worker_pool_start(dispatcher->host.io_worker_pool);
}

struct error *dispatcher_poll(struct dispatcher *dispatcher, struct batch_summary *summary)
{
	struct record_source *source = dispatcher->source;
	bool retry_all = io_worker_pool_collect(dispatcher->host.io_worker_pool);
	const struct record_header *record;
	size_t sample_size = 0;

	TRY(source->begin_batch(source));
	while ((record = source->next_record(source, &sample_size))) {
		if (record->kind == RECORD_SAMPLE)
			dispatch_sample(dispatcher, (const void *)record, sample_size);
		else if (record->kind == RECORD_CALL)
			dispatch_call(dispatcher, (const void *)record);
		else if (record->kind != RECORD_RETURN_SITE)
			retry_all |= dispatch_side_band(dispatcher, record);
	}
	advance_to_watermark(dispatcher, retry_all);
	if (source->can_block)
		dispatcher_wait_for_io(dispatcher);
	*summary = dispatcher->batch;
	dispatcher->batch = (struct batch_summary){};
	return nullptr;
}

bool dispatcher_has_pending_io(const struct dispatcher *dispatcher)
{
	return deferred_samples_get_oldest(&dispatcher->deferred) ||
	       process_table_awaits_snapshots(dispatcher->processes);
}

void dispatcher_wait_for_io(struct dispatcher *dispatcher)
{
	/* Each retry can submit further jobs: a stack is unwound one file at a time. */
	while (!io_worker_pool_is_idle(dispatcher->host.io_worker_pool)) {
		io_worker_pool_wait_until_idle(dispatcher->host.io_worker_pool);
		advance_to_watermark(dispatcher, true);
	}
}

void dispatcher_flush_deferred(struct dispatcher *dispatcher)
{
	deferred_samples_flush(&dispatcher->deferred);
}

uint64_t dispatcher_report_losses(struct dispatcher *dispatcher)
{
	uint64_t deferred_ns = deferred_samples_get_min_time(&dispatcher->deferred);

	loss_accounting_report(&dispatcher->losses, dispatcher->source, dispatcher->queue);
	heap_tracker_report_losses(&dispatcher->heap, dispatcher->source->watermark_ns);
	return MIN(dispatcher->source->watermark_ns, deferred_ns);
}
