/*
 * The runtime for generated code. A sample is deferred until the name files have been read up to
 * its timestamp. If the files have no name yet, it gets deferred frames, which are named later.
 */
#include <fnmatch.h>
#include <utlist.h>

#include "base/clock.h"
#include "runtime/jit_map/code_watch.h"
#include "runtime/jit_map/diagnostics.h"

#define SEARCH_INTERVAL_NS (250 * NS_PER_MS)
#define LAST_READ_TIMEOUT_NS (10 * NS_PER_SECOND)
#define RENEWAL_INTERVAL_NS (20 * NS_PER_MS)
#define REVIEW_INTERVAL_PER_FRAME_NS (20 * NS_PER_US)

enum { CACHE_BITS = 11, MAX_MARKERS = 8 };

struct cached_name {
	uint64_t address;
	uint64_t valid_since_ns;
	uint64_t generation;
	struct unwound_frame frame;
};

struct jit_process {
	struct runtime_host *host;
	bool is_node;
	bool runs_generated_code;
	bool is_released;
	struct time_span lifetime;

	struct job job;
	bool is_busy; /* an I/O worker owns `scan` */
	struct jit_scan_job scan;
	/* Results of the last scan. */
	bool waits_for_files;
	bool expects_no_names;
	uint64_t revision;
	uint64_t dump_buffered_since_ns; /* 0 unless the jitdump writer is buffering */

	uint64_t checked_ns; /* the files had nothing new at this time */
	uint64_t first_seen_ns;
	uint64_t renewed_ns;
	uint64_t searched_ns;
	uint64_t reviewed_ns;
	uint64_t reviewed_revision;
	uint64_t released_ns;

	struct jit_frames frames;
	struct code_watch watch;
	struct cached_name *cache;
	uint64_t cache_generation;
};

static void *detect_binary(const struct binary_info *info)
{
	const char *name = basename(info->path);
	bool is_node = strcmp(name, "node") == 0 || strcmp(name, "nodejs") == 0 ||
		       strncmp(name, "libnode.so", strlen("libnode.so")) == 0;

	return is_node ? alloc_string(name) : nullptr;
}

static struct code_name find_name(const struct jit_process *jit, uint64_t address,
				  struct time_span span, uint64_t *complete_ns)
{
	struct code_name name = {0};

	for (size_t i = 0; i < NAME_FILE_COUNT && !name.is_listed; i++) {
		name = name_file_find(&jit->scan.files[i], address, span);
		*complete_ns = jit->scan.files[i].complete_ns;
	}
	return name;
}

/* A closed frame is kept until the files cover its time span, which may never happen. */
static bool has_renewal_capacity(const struct jit_process *jit)
{
	return jit->frames.deferred_count <= MAX_DEFERRED_FRAMES / 4;
}

static void resolve_deferred_frames(struct jit_process *jit)
{
	struct deferred_frame *deferred;
	struct deferred_frame *next;

	DL_FOREACH_SAFE(jit->frames.deferred, deferred, next) {
		uint64_t complete_ns;
		struct code_name name =
			find_name(jit, deferred->address, deferred->used, &complete_ns);

		if (!name.is_listed)
			continue;
		jit_frames_rename(&jit->frames, deferred, &name);
		if (deferred->used.last_ns <= complete_ns)
			jit_frames_finalize(&jit->frames, deferred);
		else if (deferred->used.first_ns <= complete_ns || has_renewal_capacity(jit))
			jit_frames_close(&jit->frames, deferred);
	}
	jit->reviewed_revision = jit->revision;
}

static void resolve_if_scheduled(struct jit_process *jit, uint64_t now)
{
	uint64_t pause_ns = jit->frames.deferred_count * REVIEW_INTERVAL_PER_FRAME_NS;

	if (jit->revision != jit->reviewed_revision &&
	    (jit->is_released || now >= jit->reviewed_ns + pause_ns)) {
		resolve_deferred_frames(jit);
		jit->reviewed_ns = now;
	}
	jit_frames_flush_updates(&jit->frames);
}

static void run_scan(struct job *job)
{
	struct jit_process *jit = container_of(job, struct jit_process, job);

	code_watch_read(&jit->watch, jit->scan.target.pid);
	jit_scan_job_run(&jit->scan);
}

static void free_process(struct job *job)
{
	struct jit_process *jit = container_of(job, struct jit_process, job);

	/* NOLINTBEGIN(clang-analyzer-security.ArrayBound): `job` is a member of *jit */
	jit_scan_job_deinit(&jit->scan);
	free(jit->cache);
	/* NOLINTEND(clang-analyzer-security.ArrayBound) */
	free(jit);
}

static void submit_scan(struct jit_process *jit)
{
	jit->scan.lifetime = jit->lifetime;
	jit->is_busy = true;
	io_worker_pool_submit(jit->host->io_worker_pool, &jit->job);
}

static bool needs_watching(const struct jit_process *jit)
{
	return jit->dump_buffered_since_ns && jit->lifetime.last_ns == UINT64_MAX;
}

static void submit_final_scan(struct jit_process *jit)
{
	jit->scan.is_last = true;
	if (needs_watching(jit))
		code_watch_start(&jit->watch, &jit->frames, clock_get_time_ns());
	submit_scan(jit);
}

static void apply_scan_results(struct jit_process *jit)
{
	const struct jit_scan_job *scan = &jit->scan;
	uint64_t revision = 0;
	bool has_file = false;
	bool is_lagging = false;

	for (size_t i = 0; i < NAME_FILE_COUNT; i++) {
		revision += scan->files[i].revision;
		has_file |= scan->files[i].fd >= 0;
		is_lagging |= scan->files[i].is_lagging;
	}
	jit->cache_generation += revision != jit->revision;
	jit->revision = revision;
	jit->waits_for_files = has_file && !is_lagging;
	jit->dump_buffered_since_ns =
		scan->files[JITDUMP].is_lagging ?
			MAX(scan->files[JITDUMP].complete_ns, jit->first_seen_ns) :
			0;
	/*
	 * Node opens its files at startup. Without any, deferred frames would only enlarge the
	 * trace.
	 */
	jit->expects_no_names = jit->is_node && !has_file;
}

static void finish_scan(struct job *job)
{
	struct jit_process *jit = container_of(job, struct jit_process, job);
	uint64_t now = clock_get_time_ns();

	jit->is_busy = false;
	code_watch_finish(&jit->watch, &jit->scan);
	apply_scan_results(jit);
	if (jit->scan.is_unfinished &&
	    (!jit->is_released || now < jit->released_ns + LAST_READ_TIMEOUT_NS)) {
		submit_scan(jit);
		return;
	}
	resolve_if_scheduled(jit, now);
	if (!jit->is_released)
		return;
	if (!jit->scan.is_last) {
		submit_final_scan(jit);
		return;
	}
	jit_report_diagnostics(jit->host, &jit->scan, jit->is_node);
	jit_frames_deinit(&jit->frames);
	jit->job = (struct job){.run = free_process};
	io_worker_pool_submit(jit->host->io_worker_pool, &jit->job);
}

static const char *get_mapping_path(const struct mapping *mapping)
{
	return mapping->binary ? binary_get_path(mapping->binary) : "";
}

static void find_markers(struct jit_scan_job *scan, const struct address_space *space)
{
	for (; space && scan->files[JITDUMP].fd < 0; space = space->inherited) {
		vector_for_each(mapping, &space->mappings) {
			const char *path = get_mapping_path(mapping);

			if (scan->markers.count < MAX_MARKERS &&
			    !fnmatch("jit-[0-9]*.dump", basename(path), 0))
				vector_push(&scan->markers,
					    (struct jitdump_marker){mapping->start, mapping->end,
								    alloc_string(path)});
		}
	}
}

static void update_lifetime_end(struct jit_process *jit, const struct live_process *process)
{
	jit->lifetime.last_ns = process->exited_ns ?: process->replaced_ns ?: UINT64_MAX;
}

/*
 * A deferred frame used both before and after its address was reused gets no name. While a jitdump
 * file is buffered, frames are renewed at growing intervals, to limit the samples affected.
 */
static void renew_deferred_frames(struct jit_process *jit, uint64_t sample_ns)
{
	uint64_t since_ns = jit->dump_buffered_since_ns;

	if (!since_ns || !has_renewal_capacity(jit) ||
	    sample_ns < jit->renewed_ns + MAX((sample_ns - MIN(since_ns, sample_ns)) / 8,
					      RENEWAL_INTERVAL_NS))
		return;
	jit_frames_close_all(&jit->frames);
	jit->renewed_ns = sample_ns;
}

/* While a file is open, searches for another only if it was deleted or a name is missing. */
static bool is_time_to_search(const struct jit_process *jit, uint64_t now)
{
	const struct name_file *map = &jit->scan.files[PERF_MAP];

	return now >= jit->searched_ns + SEARCH_INTERVAL_NS &&
	       (!jit->waits_for_files || !jit->scan.has_target || jit->frames.deferred ||
		(map->fd >= 0 && !map->status.stx_nlink));
}

/* All samples of a poll cycle precede `now`, so this runs once per cycle. */
static void check_files(struct jit_process *jit, const struct live_process *process)
{
	struct jit_scan_job *scan = &jit->scan;
	uint64_t now = clock_get_time_ns();
	bool has_work = false;

	update_lifetime_end(jit, process);
	jit->checked_ns = now;
	for (size_t i = 0; i < NAME_FILE_COUNT; i++)
		has_work |= !name_file_is_current(&scan->files[i], now);
	if (is_time_to_search(jit, now)) {
		has_work = true;
		jit->searched_ns = now;
		find_markers(scan, process->space);
	}
	resolve_if_scheduled(jit, now);
	if (needs_watching(jit) && code_watch_should_start(&jit->watch, &jit->frames, now)) {
		has_work = true;
		code_watch_start(&jit->watch, &jit->frames, now);
	}
	if (has_work)
		submit_scan(jit);
}

static struct unwound_frame find_or_create_frame(struct jit_process *jit, uint64_t address,
						 uint64_t time_ns)
{
	struct cached_name *cached = &jit->cache[address * 0x9e3779b97f4a7c15 >> (64 - CACHE_BITS)];
	bool is_final = jit->waits_for_files && !jit->is_busy;
	struct code_name name = {0};
	uint64_t complete_ns;

	renew_deferred_frames(jit, time_ns);
	if (is_final && cached->address == address && cached->generation == jit->cache_generation &&
	    time_ns >= cached->valid_since_ns)
		return cached->frame;

	const struct deferred_frame *deferred =
		is_final ? nullptr : jit_frames_reuse(&jit->frames, address, time_ns);

	if (deferred)
		return deferred->frame;
	if (!jit->is_busy)
		name = find_name(jit, address, (struct time_span){time_ns, time_ns}, &complete_ns);
	if (is_final && name.is_listed) {
		*cached = (struct cached_name){address, name.valid_since_ns, jit->cache_generation,
					       jit_frames_make_final(&jit->frames, &name)};
		return cached->frame;
	}
	if (is_final && (deferred = jit_frames_reuse(&jit->frames, address, time_ns)))
		return deferred->frame;
	/*
	 * The files could not be searched, so resolve the frame again even if they do not change.
	 */
	if (jit->is_busy && jit->revision)
		jit->reviewed_revision = 0;
	return jit_frames_open(&jit->frames, address, time_ns, &name);
}

static struct unwound_frame get_named_frame(struct jit_process *jit, uint64_t address,
					    uint64_t time_ns)
{
	return jit->expects_no_names ? (struct unwound_frame){address, jit->host->anonymous_code} :
				       find_or_create_frame(jit, address, time_ns);
}

/* `first` is the index of the innermost frame in generated code. */
static void add_named_frames(struct runtime_process *process, const struct runtime_sample *sample,
			     size_t first, struct stack_expansion *expansion)
{
	struct jit_process *jit = process->state;
	const struct physical_stack *physical = &expansion->physical;
	uint64_t time_ns = sample->head->header.time_ns;

	for (size_t i = first; i < physical->count; i++) {
		if (physical->frames[i].owner != jit->host->anonymous_code)
			continue;

		struct unwound_frame frame =
			get_named_frame(jit, physical->frames[i].address, time_ns);

		stack_expansion_replace(expansion, i, &frame, 1);
	}
}

static enum expand_result expand_stack(struct runtime_process *process,
				       const struct runtime_sample *sample,
				       struct stack_expansion *expansion)
{
	struct jit_process *jit = process->state;
	const struct physical_stack *physical = &expansion->physical;
	uint64_t time_ns = sample->head->header.time_ns;
	size_t first = 0;

	while (first < physical->count &&
	       physical->frames[first].owner != jit->host->anonymous_code)
		first++;
	if (first == physical->count)
		return EXPAND_DONE;
	if (!jit->cache)
		jit->cache = alloc_zeroed(1 << CACHE_BITS, sizeof(*jit->cache));
	jit->runs_generated_code = true;
	if (!jit->is_busy && time_ns > jit->checked_ns)
		check_files(jit, process->process);
	if (jit->is_busy && jit->waits_for_files && !sample->must_finish)
		return EXPAND_PENDING;
	jit->cache_generation += jit_frames_bound_memory(&jit->frames);
	add_named_frames(process, sample, first, expansion);
	return EXPAND_DONE;
}

static void on_anonymous_code(struct runtime_process *process)
{
	if (process->state)
		return;

	const struct live_process *live = process->process;
	struct jit_process *jit = NEW(struct jit_process);

	*jit = (struct jit_process){
		.host = process->host,
		.lifetime = {live->pid_start_ns ?: live->start_ns, UINT64_MAX},
		.job = {.run = run_scan, .done = finish_scan},
		.waits_for_files = true,
		.first_seen_ns = clock_get_time_ns(),
		.frames = {process->host, XXH3_64bits_withSeed(&live->pid, sizeof(live->pid),
							       clock_read(CLOCK_REALTIME))},
		.cache_generation = 1,
	};
	jit_scan_job_init(&jit->scan,
			  (struct jit_target){live->pid, live->tid, live->pid_start_ns, live->uid});
	process->state = jit;
	process->settings->copies_leaf_code = true;
}

static void attach_process(struct runtime_process *process, void *binary,
			   const struct code_region *region)
{
	on_anonymous_code(process);

	struct jit_process *jit = process->state;

	jit->is_node = true;
}

static void detach_process(struct runtime_process *process)
{
	struct jit_process *jit = process->state;

	if (!jit->runs_generated_code) {
		free_process(&jit->job);
		return;
	}
	update_lifetime_end(jit, process->process);
	jit->is_released = true;
	jit->released_ns = clock_get_time_ns();
	if (jit->is_busy)
		return;
	find_markers(&jit->scan, process->process->space);
	submit_final_scan(jit);
}

static const struct runtime jit_runtime = {
	.name = "perf maps",
	.detect_binary = detect_binary,
	.destroy_binary = free,
	.attach_process = attach_process,
	.on_anonymous_code = on_anonymous_code,
	.expand_stack = expand_stack,
	.detach_process = detach_process,
};
REGISTER(runtime, jit_runtime);
