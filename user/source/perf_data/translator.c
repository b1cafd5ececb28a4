#include "source/perf_data/translator.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>

#include "pipeline/raw_sample.h"
#include "process/mapping_record.h"

constexpr uint32_t KERNEL_PID = UINT32_MAX;
constexpr size_t MAX_AWAITING_SAMPLES = 1 << 16; /* for each thread */

/* A thread. The one whose tid is the pid also has the state of the process. */
struct perf_task {
	char comm[COMM_SIZE];
	bool is_running;
	VECTOR(struct queued_record) awaiting_samples; /* of a deferred call chain */

	uint32_t parent_pid;
	uint32_t thread_count;
	bool is_announced; /* the pipeline has had a record of the current program */
	bool is_in_exec;   /* no sample has shown the new program's user state yet */
};

static struct perf_task *find_task(struct perf_translator *translator, uint32_t tid)
{
	struct perf_task **task = vector_get_or_extend(
		&translator->tasks, intern_add(&translator->task_ids, &tid, sizeof(tid)));

	if (!*task) {
		*task = NEW(struct perf_task);
		snprintf((*task)->comm, COMM_SIZE, tid ? ":%d" : "swapper", tid);
	}
	return *task;
}

static void *add_output(struct perf_translator *translator, enum record_kind kind, uint32_t pid,
			size_t size)
{
	struct record_header *record = alloc_zeroed(1, size);

	*record = (struct record_header){.kind = kind, .pid = pid, .time_ns = translator->time_ns};
	vector_push(&translator->output, (struct translated_record){record, size});
	return record;
}

/* RECORD_EXEC starts a process with no mappings, and RECORD_FORK one with its parent's. */
static void announce_process(struct perf_translator *translator, uint32_t pid,
			     enum record_kind kind)
{
	struct perf_task *process = find_task(translator, pid);

	if (process->is_announced)
		return;

	struct process_record *record = add_output(translator, kind, pid, sizeof(*record));

	process->is_announced = true;
	record->tid = pid;
	record->parent_pid = process->parent_pid;
	record->start_ns = translator->time_ns;
	memcpy(record->comm, process->comm, COMM_SIZE);
}

static void output_sample(struct perf_translator *translator, struct sample_record *record,
			  size_t size)
{
	struct perf_task *process = find_task(translator, record->head.header.pid);
	/* A call chain has a caller, or the stack has content. */
	bool has_user_memory = record->windows[0].size ||
			       record->sections_size > sizeof(struct section_header) + 8;

	process->is_in_exec &= record->head.flags & SAMPLE_IN_KERNEL && !has_user_memory;
	/* Until exec returns, the registers are those of the old program. */
	if (process->is_in_exec) {
		record->window_count = record->sections_size = 0;
		record->head.flags |= SAMPLE_IN_EXEC;
	}
	announce_process(translator, record->head.header.pid, RECORD_EXEC);
	vector_push(&translator->output, (struct translated_record){&record->head.header, size});
}

/* The samples with another cookie get no user frames, and are marked as truncated. */
static void output_awaiting_samples(struct perf_translator *translator, struct perf_task *thread,
				    uint64_t cookie, struct reader addresses)
{
	static const uint64_t unknown_address = 0;

	vector_for_each(sample, &thread->awaiting_samples) {
		struct reader chain =
			sample->cookie == cookie ?
				addresses :
				reader_make(&unknown_address, sizeof(unknown_address));
		struct sample_record *record =
			perf_sample_add_call_chain(sample->data, chain, &sample->size);

		/* A deferred chain is collected after exec has finished. */
		find_task(translator, record->head.header.pid)->is_in_exec = false;
		output_sample(translator, record, sample->size);
	}
	thread->awaiting_samples.count = 0;
}

static void abandon_awaiting_samples(struct perf_translator *translator, struct perf_task *thread)
{
	output_awaiting_samples(translator, thread, 0, reader_make(nullptr, 0));
}

static void add_sample(struct perf_translator *translator, struct queued_record queued)
{
	struct sample_record *record = queued.data;
	struct perf_task *thread = find_task(translator, record->head.tid);

	memcpy(record->head.comm, thread->comm, COMM_SIZE);
	record->head.header.time_ns = translator->time_ns;
	if (thread->awaiting_samples.count == MAX_AWAITING_SAMPLES)
		abandon_awaiting_samples(translator, thread);
	if (queued.cookie)
		vector_push(&thread->awaiting_samples, queued);
	else
		output_sample(translator, record, queued.size);
}

static void add_deferred_call_chain(struct perf_translator *translator, uint32_t tid,
				    struct reader body)
{
	uint64_t cookie = reader_read_u64(&body);
	uint64_t count = reader_read_u64(&body);
	struct reader addresses =
		reader_read_slice(&body, MIN(count, UINT32_MAX) * sizeof(uint64_t));

	output_awaiting_samples(translator, find_task(translator, tid), cookie, addresses);
}

static void set_running(struct perf_task *thread, struct perf_task *process, bool is_running)
{
	if (is_running != thread->is_running)
		process->thread_count += is_running ? 1 : -1;
	thread->is_running = is_running;
}

static void add_comm(struct perf_translator *translator, uint16_t misc, struct reader body)
{
	struct perf_task *process = find_task(translator, reader_read_u32(&body));
	struct perf_task *thread = find_task(translator, reader_read_u32(&body));

	if (misc & PERF_RECORD_MISC_COMM_EXEC) {
		abandon_awaiting_samples(translator, thread);
		process->is_announced = false;
		process->is_in_exec = true;
		process->thread_count = thread->is_running = false;
	}
	set_running(thread, process, true);
	memset(thread->comm, 0, COMM_SIZE);
	snprintf(thread->comm, COMM_SIZE, "%s", reader_read_string(&body));
}

static void add_fork(struct perf_translator *translator, uint16_t misc, struct reader body)
{
	uint32_t pid = reader_read_u32(&body), parent_pid = reader_read_u32(&body);
	struct perf_task *process = find_task(translator, pid);
	struct perf_task *thread = find_task(translator, reader_read_u32(&body));
	const struct perf_task *creator = find_task(translator, reader_read_u32(&body));

	abandon_awaiting_samples(translator, thread);
	memmove(thread->comm, creator->comm, COMM_SIZE);
	thread->is_running = false;
	if (thread == process) {
		process->parent_pid = parent_pid;
		process->thread_count = 0;
		process->is_announced = process->is_in_exec = false;
		/* For a process that was already running, perf lists the mappings next. */
		if (!(misc & PERF_RECORD_MISC_FORK_EXEC))
			announce_process(translator, pid, RECORD_FORK);
	}
	set_running(thread, process, true);
}

static void add_exit(struct perf_translator *translator, struct reader body)
{
	uint32_t pid = reader_read_u32(&body);
	struct perf_task *process = find_task(translator, pid);

	reader_read_u32(&body); /* the parent's pid */

	struct perf_task *thread = find_task(translator, reader_read_u32(&body));
	bool was_running = thread->is_running;

	abandon_awaiting_samples(translator, thread);
	set_running(thread, process, false);
	if (was_running && !process->thread_count && !process->is_running)
		add_output(translator, RECORD_EXIT, pid, sizeof(struct record_header));
}

static void set_kernel_identity(struct perf_translator *translator,
				const struct mapping_record *mapping, const char *path)
{
	const struct perf_header *header = translator->header;
	struct utsname own;
	struct kernel_identity identity = {
		.build_id = mapping->key.build_id.size ?
				    mapping->key.build_id :
				    perf_header_find_build_id(header, PERF_KERNEL_NAME),
		.start = mapping->start,
		.size = mapping->end - mapping->start,
		.reference_address = mapping->file_offset,
		.has_own_release = !uname(&own) && strcmp(own.nodename, header->host_name) == 0 &&
				   strcmp(own.release, header->kernel_release) == 0,
	};

	snprintf(identity.reference_name, sizeof(identity.reference_name), "%s",
		 path + strlen(PERF_KERNEL_NAME));
	kernel_symbols_set_identity(translator->kernel, &identity);
}

static void add_kernel_mapping(struct perf_translator *translator,
			       const struct mapping_record *mapping, const char *path)
{
	if (strncmp(path, PERF_KERNEL_NAME, strlen(PERF_KERNEL_NAME)) == 0) {
		set_kernel_identity(translator, mapping, path);
		return;
	}

	/* "/lib/modules/.../nf-nat.ko.xz" is the module that the kernel calls "[nf_nat]". */
	const char *file_name = basename(path) + (*basename(path) == '[');
	scoped(memory) char *name =
		alloc_printf("[%.*s]", (int)strcspn(file_name, ".]"), file_name);

	for (char *dash = name; (dash = strchr(dash, '-'));)
		*dash = '_';
	kernel_symbols_add_range(translator->kernel, mapping->start, mapping->end - mapping->start,
				 name, true);
}

/* Reads the fields that PERF_RECORD_MMAP2 adds. Returns whether the mapping is executable. */
static bool read_file_key(struct reader *body, uint16_t misc, struct file_key *key)
{
	struct reader fields = reader_read_slice(body, 24);

	if (misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
		uint8_t size = reader_read_u32(&fields);

		key->build_id.size = MIN(size, reader_get_remaining(&fields));
		memcpy(key->build_id.bytes, fields.at, key->build_id.size);
	} else {
		uint32_t major_number = reader_read_u32(&fields);

		key->device = makedev(major_number, reader_read_u32(&fields));
		key->inode = reader_read_u64(&fields);
		key->generation = reader_read_u64(&fields);
	}
	return reader_read_u64(body) & PROT_EXEC;
}

static void add_mapping(struct perf_translator *translator, struct queued_record queued,
			struct reader body)
{
	uint16_t mode = queued.misc & PERF_RECORD_MISC_CPUMODE_MASK;
	uint32_t pid = reader_read_u32(&body);
	struct mapping_record fields = {.tid = reader_read_u32(&body)};
	bool is_executable = !(queued.misc & PERF_RECORD_MISC_MMAP_DATA);

	fields.start = reader_read_u64(&body);
	fields.end = fields.start + reader_read_u64(&body);
	fields.file_offset = reader_read_u64(&body);
	if (queued.type == PERF_RECORD_MMAP2)
		is_executable = read_file_key(&body, queued.misc, &fields.key);

	const char *path = reader_read_string(&body);

	if (mode == PERF_RECORD_MISC_KERNEL && pid == KERNEL_PID)
		add_kernel_mapping(translator, &fields, path);
	if (mode != PERF_RECORD_MISC_USER || !is_executable || fields.end <= fields.start)
		return;
	/* The table's entry for [vdso] is that of 64-bit processes. */
	if (!fields.key.build_id.size && (*path != '[' || fields.start > UINT32_MAX))
		fields.key.build_id = perf_header_find_build_id(translator->header, path);
	announce_process(translator, pid, RECORD_EXEC);

	struct mapping_record *mapping =
		add_output(translator, RECORD_MAPPING, pid, sizeof(*mapping) + strlen(path) + 1);

	fields.header = mapping->header;
	*mapping = fields;
	memcpy(mapping->path, path, strlen(path));
	mapping_record_normalize(mapping);
}

static void add_kernel_symbol(struct perf_translator *translator, struct reader body)
{
	uint64_t address = reader_read_u64(&body), size = reader_read_u32(&body);
	bool is_removed = reader_read_u32(&body) >> 16 & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
	const char *name = reader_read_string(&body);

	if (!is_removed) {
		kernel_symbols_add_range(translator->kernel, address, size, name, false);
		return;
	}

	struct freed_code_record *freed =
		add_output(translator, RECORD_KERNEL_CODE_FREED, 0, sizeof(*freed));

	freed->address = address;
	freed->size = size;
	snprintf(freed->name, sizeof(freed->name), "%s", name);
}

/* Returns the size of the fields before a record's name, or 0 if the type is not used. */
static size_t get_fixed_size(uint32_t type)
{
	static const uint8_t sizes[] = {
		[PERF_RECORD_MMAP] = 32,	[PERF_RECORD_COMM] = 8,
		[PERF_RECORD_EXIT] = 16,	[PERF_RECORD_FORK] = 16,
		[PERF_RECORD_MMAP2] = 64,	[PERF_RECORD_KSYMBOL] = 16,
		[PERF_DEFERRED_CALL_CHAIN] = 8,
	};

	return type < ARRAY_SIZE(sizes) ? sizes[type] : 0;
}

bool perf_translator_uses_type(uint32_t type)
{
	return get_fixed_size(type);
}

bool perf_translator_is_valid(uint32_t type, struct reader body)
{
	reader_read_bytes(&body, get_fixed_size(type));
	if (type == PERF_DEFERRED_CALL_CHAIN) {
		uint64_t count = reader_read_u64(&body);

		reader_read_bytes(&body, MIN(count, UINT32_MAX) * sizeof(uint64_t));
	} else if (type != PERF_RECORD_FORK && type != PERF_RECORD_EXIT) {
		reader_read_string(&body);
	}
	return !body.failed;
}

void perf_translator_add(struct perf_translator *translator, struct queued_record record)
{
	struct reader body = reader_make(record.data, record.size);

	/* The records that perf synthesizes have no time. */
	translator->time_ns = MAX(translator->time_ns, record.time_ns);
	switch (record.type) {
	case PERF_RECORD_SAMPLE:
		add_sample(translator, record);
		return;
	case PERF_DEFERRED_CALL_CHAIN:
		add_deferred_call_chain(translator, record.tid, body);
		break;
	case PERF_RECORD_COMM:
		add_comm(translator, record.misc, body);
		break;
	case PERF_RECORD_FORK:
		add_fork(translator, record.misc, body);
		break;
	case PERF_RECORD_EXIT:
		add_exit(translator, body);
		break;
	case PERF_RECORD_KSYMBOL:
		add_kernel_symbol(translator, body);
		break;
	default:
		add_mapping(translator, record, body);
	}
	free(record.data);
}

void perf_translator_remove_freed_code(struct perf_translator *translator)
{
	vector_for_each(entry, &translator->output)
		if (entry->record->kind == RECORD_KERNEL_CODE_FREED)
			kernel_symbols_remove_range(
				translator->kernel,
				((const struct freed_code_record *)entry->record)->address);
}

void perf_translator_finish(struct perf_translator *translator)
{
	for (size_t id = 1; id < translator->tasks.count; id++)
		abandon_awaiting_samples(translator, translator->tasks.items[id]);
}

void perf_translator_deinit(struct perf_translator *translator)
{
	perf_translator_finish(translator);
	vector_for_each(entry, &translator->output)
		free(entry->record);
	for (size_t id = 1; id < translator->tasks.count; id++) {
		vector_deinit(&translator->tasks.items[id]->awaiting_samples);
		free(translator->tasks.items[id]);
	}
	vector_deinit(&translator->output);
	vector_deinit(&translator->tasks);
	intern_table_release(&translator->task_ids);
}
