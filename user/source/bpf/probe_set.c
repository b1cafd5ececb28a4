#include "source/bpf/probe_set.h"

#include "abi/timed_call.h"
#include "base/background_thread.h"
#include "base/log.h"
#include "source/bpf/probe_resolver.h"
#include "source/bpf/probed_processes.h"

typedef VECTOR(struct record_header *) record_list;

struct probe_set {
	const struct capture_options *options;
	/* The worker owns these once it runs. */
	struct uprobe_events events;
	struct probe_resolver resolver;
	struct probed_processes processes;
	struct intern_table logged_error_codes;

	bool has_worker;
	pthread_t worker;
	pthread_mutex_t mutex;
	pthread_cond_t has_work;
	record_list queue;
	_Atomic bool should_stop;
};

struct probe_set *probe_set_create(const struct capture_options *options)
{
	struct probe_set *set = NEW(struct probe_set);

	*set = (struct probe_set){
		.options = options,
		.events = {.tracefs_fd = -1, .definitions_fd = -1},
		.resolver = {.events = &set->events, .debug_search = &options->debug_search},
		.processes = {.events = &set->events, .targets = &options->targets},
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.has_work = PTHREAD_COND_INITIALIZER,
	};
	return set;
}

void probe_set_destroy(struct probe_set *set)
{
	if (!set)
		return;
	if (set->has_worker) {
		pthread_mutex_lock(&set->mutex);
		set->should_stop = true;
		pthread_cond_signal(&set->has_work);
		pthread_mutex_unlock(&set->mutex);
		pthread_join(set->worker, nullptr);
	}
	vector_for_each(record, &set->queue)
		free(*record);
	vector_deinit(&set->queue);
	probed_processes_deinit(&set->processes);
	uprobe_events_deinit(&set->events);
	probe_resolver_deinit(&set->resolver);
	intern_table_release(&set->logged_error_codes);
	free(set);
}

void probe_set_add(struct probe_set *set, const struct probe_request *request)
{
	probe_resolver_add_request(&set->resolver, request);
}

bool probe_set_is_empty(const struct probe_set *set)
{
	return !set->resolver.requests.count;
}

static struct error *apply_record(struct probe_set *set, const struct record_header *record)
{
	const struct process_record *process = (const void *)record;
	bool is_known = probed_processes_contain(&set->processes, record->pid);

	if (record->kind == RECORD_EXIT) {
		probed_processes_remove(&set->processes, record->pid);
		return nullptr;
	}
	if (record->kind == RECORD_RETURN_SITE)
		return probe_resolver_add_return_site(&set->resolver, (const void *)record);
	if (record->kind == RECORD_MAPPING)
		return is_known ?
			       probe_resolver_search_mapping(&set->resolver, (const void *)record) :
			       nullptr;
	if (is_known || !record->pid)
		return nullptr;

	bool has_known_parent = record->kind == RECORD_FORK &&
				probed_processes_contain(&set->processes, process->parent_pid);

	TRY(probed_processes_add(&set->processes, record->pid, process->tid,
				 has_known_parent ? process->parent_pid : 0));
	return has_known_parent ? nullptr :
				  probe_resolver_search_process(&set->resolver, process->tid);
}

/* Consumes `err`. Errors with one code usually have one cause, so only the first is logged. */
static void log_first_error(struct probe_set *set, struct error *err)
{
	if (err && !intern_find(&set->logged_error_codes, &err->code, sizeof(err->code))) {
		intern_add(&set->logged_error_codes, &err->code, sizeof(err->code));
		log_message("%s", err->message);
	}
	error_destroy(err);
}

static size_t count_required_sites(const struct probe_set *set)
{
	size_t count = 0;

	vector_for_each(state, &set->resolver.requests)
		count += state->request.is_optional ? 0 : state->site_count;
	return count;
}

static void apply_late_record(struct probe_set *set, const struct record_header *record)
{
	size_t site_count = count_required_sites(set);

	log_first_error(set, apply_record(set, record));
	log_first_error(set, probed_processes_enable_new_events(&set->processes));
	if (record->kind == RECORD_MAPPING && count_required_sites(set) > site_count)
		log_message(
			"%s was probed %.0f ms after it was loaded, so earlier events in it may be "
			"missing; name it as FILE to probe it from the start",
			((const struct mapping_record *)record)->path,
			(double)(clock_get_time_ns() - record->time_ns) / NS_PER_MS);
}

static void *run_worker(void *argument)
{
	struct probe_set *set = argument;

	while (!set->should_stop) {
		pthread_mutex_lock(&set->mutex);
		while (!set->queue.count && !set->should_stop)
			pthread_cond_wait(&set->has_work, &set->mutex);

		scoped(vector) record_list records = set->queue;

		set->queue = (record_list){};
		pthread_mutex_unlock(&set->mutex);
		vector_for_each(record, &records) {
			if (!set->should_stop)
				apply_late_record(set, *record);
			free(*record);
		}
	}
	return nullptr;
}

static struct error *check_request(const struct probe_set *set, const struct request_state *state)
{
	const struct probe_request *request = &state->request;
	const struct targets *targets = &set->options->targets;
	scoped(memory) char *description = probe_request_describe(request);
	bool has_fixed_processes = targets->tasks.count && !targets->cgroups.count && !targets->all;
	const char *hint =
		request->kind == PROBE_USDT || request->kind == PROBE_SPAN ?
			"`readelf -n FILE` lists the probes" :
			"it may be inlined or stripped, and `nm -C FILE` lists the symbols";

	if (state->site_count || request->is_optional)
		return nullptr;
	if (request->file ? state->files.count : has_fixed_processes)
		return error_create(ENOENT, "there is no %s; %s", description, hint);
	if (request->file &&
	    (has_fixed_processes || (set->options->command_pid && strchr(request->file, '/'))))
		return error_create(ENOENT, "cannot probe %s: there is no file %s", request->name,
				    request->file);
	log_message("there is no %s so far; files that are loaded later will be searched",
		    description);
	return nullptr;
}

struct error *probe_set_start(struct probe_set *set, const struct reorder_buffer *records)
{
	const struct capture_options *options = set->options;

	if (probe_set_is_empty(set))
		return nullptr;
	TRY(uprobe_events_init(&set->events));
	if (options->command_pid) {
		TRY(probed_processes_add(&set->processes, options->command_pid,
					 options->command_pid, 0));
		TRY(probe_resolver_search_command(&set->resolver, options->command_arguments));
	}
	vector_for_each(entry, &records->entries) {
		TRY(apply_record(set, (const void *)(records->bytes.data + entry->offset)));
		TRY(probed_processes_enable_new_events(&set->processes));
	}
	TRY(probe_resolver_search_named_files(&set->resolver));
	vector_for_each(state, &set->resolver.requests)
		TRY(check_request(set, state));
	TRY(probed_processes_enable_new_events(&set->processes));
	TRY(background_thread_start(run_worker, set, &set->worker));
	set->has_worker = true;
	return nullptr;
}

static struct record_header *copy_record(const struct record_header *record)
{
	switch (record->kind) {
	case RECORD_FORK:
	case RECORD_EXEC:
	case RECORD_JOIN:
		return alloc_copy(record, sizeof(struct process_record));
	case RECORD_RETURN_SITE:
		return alloc_copy(record, sizeof(struct return_site_record));
	case RECORD_EXIT:
		return alloc_copy(record, sizeof(*record));
	case RECORD_MAPPING:
		return &mapping_record_copy((const void *)record)->header;
	default:
		return nullptr;
	}
}

void probe_set_handle_record(struct probe_set *set, const struct record_header *record)
{
	struct record_header *copy = set->has_worker ? copy_record(record) : nullptr;

	if (!copy)
		return;
	pthread_mutex_lock(&set->mutex);
	vector_push(&set->queue, copy);
	pthread_cond_signal(&set->has_work);
	pthread_mutex_unlock(&set->mutex);
}
