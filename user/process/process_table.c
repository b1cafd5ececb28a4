#include "process/process_table.h"

#include <assert.h>
#include <utlist.h>

#include "base/clock.h"
#include "process/mapping_update.h"

/* Samples continue after a process's exit record, while the kernel frees its memory. */
#define EXIT_GRACE_NS NS_PER_SECOND
#define FIRST_REPAIR_INTERVAL_NS (10 * NS_PER_MS)
#define LONGEST_REPAIR_INTERVAL_NS NS_PER_SECOND

/* No record reports unmapping. The limit is four times the default vm.max_map_count. */
enum { MAX_MAPPINGS = 1 << 18 };

/* /proc is checked for munmap() and mremap() this rarely, to bound the cost for each sample. */
enum { MIN_SAMPLES_PER_CHECK = 128, SAMPLES_PER_MAPS_LINE = 8 };

struct snapshot_job {
	struct job job;
	struct live_process *process;
	struct address_space *space; /* to fill; nullptr for a check of the current space */
	struct snapshot snapshot;
	bool with_command_line;
	uint32_t initial_gap_count;
	struct mapping_record prototype;
};

struct process_table {
	struct process_table_options options;
	struct live_process *by_pid;
	struct live_process *missing;		 /* oldest first */
	VECTOR(struct snapshot_job *) snapshots; /* completed, but newer than the watermark */
	struct address_space *empty_space;
	size_t requested_snapshots;
	bool in_gap;
	uint32_t gap_count; /* completed gaps */
};

struct process_table *process_table_create(const struct process_table_options *options)
{
	struct process_table *table = NEW(struct process_table);

	table->options = *options;
	table->empty_space = address_space_create();
	return table;
}

struct address_space *live_process_get_space(const struct live_process *process)
{
	return process->table->in_gap ? process->table->empty_space : process->space;
}

static struct live_process *lookup_process(const struct process_table *table, uint32_t pid)
{
	struct live_process *process;

	HASH_FIND(hh, table->by_pid, &pid, sizeof(pid), process);
	return process;
}

/* Returns nullptr after the process has exited, because `pid` may have been reused. */
static struct live_process *lookup_running(const struct process_table *table, uint32_t pid)
{
	struct live_process *process = lookup_process(table, pid);

	return process && !process->missing_since_ns ? process : nullptr;
}

static void set_missing(struct live_process *process, uint64_t since_ns)
{
	if (process->missing_since_ns)
		DL_DELETE(process->table->missing, process);
	process->missing_since_ns = since_ns;
	if (since_ns)
		DL_APPEND(process->table->missing, process);
}

static void set_space(struct live_process *process, struct address_space *space)
{
	address_space_drop(process->space);
	process->space = space;
}

static void remove_process(struct live_process *process)
{
	set_missing(process, 0);
	assert(process->table->by_pid);
	HASH_DEL(process->table->by_pid, process);
	live_process_drop(process);
}

/* Replaces any existing process with the pid of `record`. */
static struct live_process *add_process(struct process_table *table,
					const struct record_header *record)
{
	struct live_process *previous = lookup_process(table, record->pid);
	struct live_process *process = NEW(struct live_process);

	if (previous) {
		previous->replaced_ns = record->time_ns;
		previous->awaits_exec_record = false;
		remove_process(previous);
	}
	*process = (struct live_process){.table = table,
					 .retire = table->options.retire,
					 .references = 1,
					 .pid = record->pid,
					 .tid = record->pid,
					 .start_ns = record->time_ns,
					 .space = address_space_create()};
	HASH_ADD(hh, table->by_pid, pid, sizeof(process->pid), process);
	return process;
}

static struct mapping resolve_mapping(const struct live_process *process,
				      const struct mapping_record *record)
{
	uint32_t related_pids[MAX_RELATED_PIDS] = {record->tid};
	const struct live_process *ancestor = process;

	/* Without a live process, a copy's bytes cannot be compared with the file's. */
	if (record->key.copy_address && !process->table->options.access->read_snapshot)
		return (struct mapping){.start = record->start, .end = record->end};
	for (size_t i = 1; i < MAX_RELATED_PIDS && ancestor; i++) {
		related_pids[i] = ancestor->parent_pid;
		ancestor = lookup_process(process->table, ancestor->parent_pid);
	}
	return (struct mapping){
		record->start, record->end, record->file_offset,
		binary_set_find(process->table->options.binaries, record, related_pids)};
}

static void run_snapshot(struct job *job)
{
	struct snapshot_job *request = container_of(job, struct snapshot_job, job);
	const struct process_access *access = request->process->table->options.access;

	if (access->read_snapshot)
		access->read_snapshot(&request->prototype, request->with_command_line,
				      &request->snapshot);
}

static void queue_snapshot(struct job *job)
{
	struct snapshot_job *request = container_of(job, struct snapshot_job, job);

	vector_push(&request->process->table->snapshots, request);
}

static struct snapshot_job *create_snapshot_job(struct live_process *process)
{
	struct snapshot_job *request = NEW(struct snapshot_job);

	request->job = (struct job){.run = run_snapshot, .done = queue_snapshot, .is_urgent = true};
	request->initial_gap_count = process->table->gap_count;
	request->process = live_process_hold(process);
	request->prototype.header =
		(struct record_header){.pid = process->pid, .time_ns = clock_get_time_ns()};
	request->prototype.tid = process->tid;
	return request;
}

static void request_check(struct live_process *process)
{
	struct snapshot_job *request = create_snapshot_job(process);

	request->job.is_urgent = false;
	process->recent_mappings = address_space_create();
	io_worker_pool_submit(process->table->options.io_worker_pool, &request->job);
}

static void request_snapshot(struct live_process *process)
{
	if (process->table->options.access->is_stored) {
		set_space(process, address_space_create());
		return;
	}

	struct snapshot_job *request = create_snapshot_job(process);

	request->space = address_space_create();
	request->space->is_pending = true;
	request->with_command_line = process->table->options.command_lines;
	set_space(process, address_space_create());
	process->space->inherited = address_space_hold(request->space);
	process->table->requested_snapshots++;
	io_worker_pool_submit(process->table->options.io_worker_pool, &request->job);
}

/*
 * /proc is read after the samples that wait for it. Ranges mapped since then are omitted; after an
 * exec or a gap in the records, the snapshot is discarded.
 */
static void apply_snapshot(const struct snapshot_job *request)
{
	const struct snapshot *snapshot = &request->snapshot;
	struct live_process *process = request->process;

	if ((process->replaced_ns && process->replaced_ns <= snapshot->finished_ns) ||
	    process->table->in_gap || process->table->gap_count != request->initial_gap_count)
		return;
	if (!request->space) {
		if (!process->missing_since_ns && !address_space_is_pending(process->space))
			mapping_update_reconcile(process, snapshot, resolve_mapping);
		return;
	}
	if (!process->command_line.size)
		live_process_set_command_line(process, snapshot->command_line.data,
					      snapshot->command_line.size);
	for (size_t i = snapshot->mappings.count; i--;) {
		const struct mapping_record *record = snapshot->mappings.items[i];

		/* Anonymous mappings grow by merging, and cannot yield a wrong name. */
		if (!record->key.inode ||
		    !address_space_overlaps(process->space, record->start, record->end))
			address_space_fill(request->space, resolve_mapping(process, record));
	}
}

static void finish_snapshot(struct snapshot_job *request)
{
	struct live_process *process = request->process;

	if (request->space) {
		process->table->requested_snapshots--;
		request->space->is_pending = false;
		address_space_drop(request->space);
	} else {
		address_space_drop(TAKE(process->recent_mappings));
		process->check_credit =
			-(int64_t)request->snapshot.line_count * SAMPLES_PER_MAPS_LINE;
	}
	live_process_drop(process);
	snapshot_deinit(&request->snapshot);
	free(request);
}

/* Not every recording rescans its processes after a gap; a later record may reveal them. */
static bool is_lost_in_gap(const struct live_process *process)
{
	return process && process->missing_since_ns && !process->exited_ns &&
	       !process->table->in_gap;
}

static void resume_tracking(struct live_process *process)
{
	set_missing(process, 0);
	request_snapshot(process);
}

static void on_fork(struct process_table *table, const struct process_record *record)
{
	struct live_process *process = add_process(table, &record->header);
	struct live_process *parent = lookup_process(table, record->parent_pid);

	live_process_update_metadata(process, record);
	if (is_lost_in_gap(parent) && parent->exec_id == record->exec_id)
		resume_tracking(parent);
	if (!parent || parent->missing_since_ns) {
		request_snapshot(process);
		return;
	}
	set_space(process, address_space_hold(parent->space));
	live_process_set_command_line(process, parent->command_line.data,
				      parent->command_line.size);
}

static void on_new_image(struct process_table *table, const struct record_header *record)
{
	struct live_process *old = lookup_running(table, record->pid);

	if (!old)
		return;
	live_process_hold(old);

	struct live_process *process = add_process(table, record);

	process->awaits_exec_record = true;
	process->parent_pid = old->parent_pid;
	process->uid = old->uid;
	process->pid_start_ns = old->pid_start_ns;
	buffer_append(&process->cgroup, old->cgroup.data, old->cgroup.size);
	live_process_drop(old);
}

/* Returns a new record with which to reopen the file of `mapping`. */
static struct mapping_record *create_mapping_record(const struct live_process *process,
						    struct mapping mapping, uint64_t time_ns)
{
	struct mapping_record *record = mapping_record_copy(mapping.binary->first_mapping);

	record->header = (struct record_header){.pid = process->pid, .time_ns = time_ns};
	record->tid = process->tid;
	record->start = mapping.start;
	record->end = mapping.end;
	record->file_offset = mapping.file_offset;
	return record;
}

/* The mappings precede `exec`, so they may have matched another program with the same build id. */
static void identify_program(struct live_process *process, const struct process_record *exec)
{
	for (size_t i = 0; i < process->space->mappings.count; i++) {
		struct mapping mapping = process->space->mappings.items[i];

		if (mapping.end <= exec->code_start ||
		    mapping.start >= exec->code_start + exec->code_size || !mapping.binary ||
		    !mapping.binary->first_mapping->key.build_id.size)
			continue;

		scoped(memory) struct mapping_record *record =
			create_mapping_record(process, mapping, exec->header.time_ns);

		record->key.code_size = exec->code_size;
		address_space_map(&process->space, resolve_mapping(process, record));
	}
}

static void on_exec(struct process_table *table, const struct process_record *record)
{
	struct live_process *process = lookup_running(table, record->header.pid);
	bool saw_mappings = process && process->awaits_exec_record;

	if (!saw_mappings)
		process = add_process(table, &record->header);
	process->awaits_exec_record = false;
	live_process_update_metadata(process, record);
	live_process_set_command_line(process, (const char *)(record + 1),
				      record->command_line_size);
	if (saw_mappings)
		identify_program(process, record);
	else
		request_snapshot(process);
}

static void on_join(struct process_table *table, const struct process_record *record)
{
	struct live_process *process = lookup_process(table, record->header.pid);
	bool is_known = process && (process->awaits_exec_record ||
				    (process->pid_start_ns == record->start_ns &&
				     process->exec_id == record->exec_id));
	bool needs_snapshot = !is_known || process->missing_since_ns;

	if (!is_known) {
		process = add_process(table, &record->header);
		/* After a gap, record->start_ns may be that of an earlier program of this pid. */
		if (!table->gap_count)
			process->start_ns = record->start_ns;
	}
	set_missing(process, 0);
	live_process_update_metadata(process, record);
	if (needs_snapshot)
		request_snapshot(process);
}

static void on_mapping(struct process_table *table, const struct mapping_record *record)
{
	struct live_process *process = lookup_running(table, record->header.pid);

	if (!process)
		return;

	struct mapping mapping;

	mapping_update_apply_record(process, record, resolve_mapping);
	if (process->recent_mappings)
		address_space_map(&process->recent_mappings,
				  (struct mapping){.start = record->start, .end = record->end});
	if (address_space_find(process->space, record->start, &mapping) && mapping.binary &&
	    mapping.binary->state == BINARY_OPENING) {
		process->repair_interval_ns = 0;
		process->next_repair_ns = MIN(process->next_repair_ns,
					      record->header.time_ns + FIRST_REPAIR_INTERVAL_NS);
	}
	if (process->space->mappings.count > MAX_MAPPINGS)
		request_snapshot(process);
}

static void end_gap(struct process_table *table, uint64_t time_ns)
{
	struct live_process *process;
	struct live_process *next;

	table->in_gap = false;
	table->gap_count++;
	HASH_ITER(hh, table->by_pid, process, next) {
		set_space(process, address_space_create());
		process->awaits_exec_record = false;
		if (!process->missing_since_ns)
			set_missing(process, time_ns);
	}
}

void process_table_expect(struct process_table *table, uint32_t pid)
{
	add_process(table, &(struct record_header){.pid = pid, .time_ns = clock_get_time_ns()});
}

void process_table_apply(struct process_table *table, const struct record_header *record)
{
	struct live_process *process;

	switch (record->kind) {
	case RECORD_FORK:
		on_fork(table, (const void *)record);
		break;
	case RECORD_NEW_IMAGE:
		on_new_image(table, record);
		break;
	case RECORD_EXEC:
		on_exec(table, (const void *)record);
		break;
	case RECORD_JOIN:
		on_join(table, (const void *)record);
		break;
	case RECORD_MAPPING:
		on_mapping(table, (const void *)record);
		break;
	case RECORD_EXIT:
		process = lookup_running(table, record->pid);
		if (process) {
			process->exited_ns = record->time_ns;
			process->awaits_exec_record = false;
			set_missing(process, record->time_ns);
		}
		break;
	case RECORD_GAP_BEGIN:
		table->in_gap = true;
		break;
	case RECORD_GAP_END:
		end_gap(table, record->time_ns);
		break;
	default:
		break;
	}
}

bool process_table_advance(struct process_table *table, uint64_t watermark_ns)
{
	size_t count = table->snapshots.count;

	table->snapshots.count = 0;
	for (size_t i = 0; i < count; i++) {
		struct snapshot_job *request = table->snapshots.items[i];

		if (request->snapshot.finished_ns > watermark_ns) {
			table->snapshots.items[table->snapshots.count++] = request;
			continue;
		}
		apply_snapshot(request);
		finish_snapshot(request);
	}
	while (table->missing && table->missing->missing_since_ns + EXIT_GRACE_NS < watermark_ns)
		remove_process(table->missing);
	return table->snapshots.count < count;
}

bool process_table_awaits_snapshots(const struct process_table *table)
{
	return table->requested_snapshots;
}

/* A binary gets its attachment when a sample first refers to it. */
static bool needs_reopening(const struct mapping *mapping)
{
	return mapping->binary && mapping->binary->state == BINARY_UNREADABLE &&
	       mapping->binary->native_code;
}

static void reopen_mapping(struct live_process *process, struct mapping mapping, uint64_t time_ns)
{
	scoped(memory) struct mapping_record *record =
		create_mapping_record(process, mapping, time_ns);

	record->is_needed = true;
	address_space_map(&process->space, resolve_mapping(process, record));
}

/*
 * The thread or parent used for reading /proc may have exited. A sampled process probably still
 * exists, so failed reads are retried, with exponential backoff.
 */
static void repair_mappings(struct live_process *process, uint64_t time_ns)
{
	const struct address_space *inherited = process->space->inherited;
	scoped(vector) VECTOR(struct mapping) unreadable = {0};

	if (address_space_is_pending(process->space))
		return;
	process->repair_interval_ns =
		MIN(2 * process->repair_interval_ns ?: FIRST_REPAIR_INTERVAL_NS,
		    LONGEST_REPAIR_INTERVAL_NS);
	process->next_repair_ns = time_ns + process->repair_interval_ns;
	if (inherited && !inherited->mappings.count) {
		request_snapshot(process);
		return;
	}
	for (const struct address_space *layer = process->space; layer; layer = layer->inherited)
		vector_for_each(mapping, &layer->mappings)
			if (needs_reopening(mapping) &&
			    (layer != inherited ||
			     !address_space_overlaps(process->space, mapping->start, mapping->end)))
				vector_push(&unreadable, *mapping);
	vector_for_each(mapping, &unreadable)
		reopen_mapping(process, *mapping, time_ns);
}

struct live_process *process_table_find(struct process_table *table,
					const struct sample_header *sample)
{
	struct live_process *process = lookup_process(table, sample->header.pid);
	bool is_exiting = sample->flags & SAMPLE_EXITING;

	if (process && table->options.access->is_stored)
		return process;
	if (process && !is_exiting)
		process->tid = sample->tid;
	/* A changed name may indicate an exec that was lost in the gap. */
	if (!process || (is_lost_in_gap(process) && sample->tid == process->pid &&
			 strncmp(process->name, sample->comm, COMM_SIZE) != 0)) {
		process = add_process(table, &sample->header);
		process->tid = sample->tid;
		memcpy(process->name, sample->comm, COMM_SIZE - 1);
		request_snapshot(process);
	} else if (is_lost_in_gap(process) && !is_exiting) {
		resume_tracking(process);
	} else if (sample->header.time_ns >= process->next_repair_ns && !table->in_gap &&
		   !is_exiting && sample->flags & SAMPLE_HAS_USER_STATE) {
		repair_mappings(process, sample->header.time_ns);
	}
	if (++process->check_credit >= MIN_SAMPLES_PER_CHECK && !process->recent_mappings &&
	    !process->missing_since_ns && sample->flags & SAMPLE_HAS_USER_STATE)
		request_check(process);
	/* Freeing a large process can outlast EXIT_GRACE_NS, and no further exit record follows. */
	if (is_exiting && (process->exited_ns || !process->pid_start_ns))
		set_missing(process, sample->header.time_ns);
	return process;
}

void process_table_clear(struct process_table *table)
{
	vector_for_each(request, &table->snapshots)
		finish_snapshot(*request);
	vector_deinit(&table->snapshots);
	while (table->by_pid)
		remove_process(table->by_pid);
}

void process_table_destroy(struct process_table *table)
{
	if (!table)
		return;
	process_table_clear(table);
	address_space_drop(table->empty_space);
	free(table);
}
