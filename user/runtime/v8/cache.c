#include "runtime/v8/cache.h"

#include "base/clock.h"
#include "base/memory_budget.h"

constexpr size_t MAX_CACHE_SIZE = 48 << 20;
constexpr size_t SMALL_CACHE_SIZE = 1 << 20; /* applies while the memory budget is low */

constexpr size_t RECENT_SITE_COUNT = 1024;

/* How long after a sample another frame can identify one of its functions. */
constexpr uint64_t FRAME_MATCH_WINDOW_NS = NS_PER_SECOND / 4;

enum entry_kind : uint32_t { ENTRY_SHARED_INFO, ENTRY_CLOSURE, ENTRY_PC, ENTRY_FRAME };

struct entry_key {
	uint64_t address;
	uint32_t identity;
	enum entry_kind kind;
};

/* The state of the reads for one key. */
struct entry {
	struct v8_function *function;
	uint64_t read_time_ns;
	bool is_pending;
	/* For ENTRY_FRAME: the entry that has the frame's function, and its identity. */
	uint32_t function_entry_id;
	uint32_t function_identity;
};

struct recent_site {
	struct v8_captured_frame frame; /* its fp is not compared */
	uint64_t address;
	uint64_t generation;
	struct v8_site site;
};

struct v8_cache {
	struct runtime_process *process; /* nullptr once it is detached */
	size_t task_count;		 /* outstanding tasks keep the cache allocated */
	struct intern_table keys;
	VECTOR(struct entry) entries;	/* by key */
	VECTOR(struct v8_code *) codes; /* sorted by address, and disjoint */
	struct v8_symbol_table symbols;
	size_t object_size; /* of the functions and code */
	struct recent_site recent_sites[RECENT_SITE_COUNT];
	uint64_t generation; /* incremented to invalidate recent_sites */
	uint64_t newest_query_ns;
	uint64_t frame_match_end_ns; /* until then, an earlier sample may need a frame entry */
	/* These two belong to the process's I/O job. */
	struct v8_heap heap;
	struct v8_script_cache scripts;
};

struct read_task {
	struct remote_task task;
	struct v8_cache *cache;
	struct entry_key key;
	struct v8_request request;
	uint64_t read_time_ns;
	struct v8_response response;
};

struct v8_cache *v8_cache_create(struct runtime_process *process, const struct v8_layout *layout)
{
	struct v8_cache *cache = NEW(struct v8_cache);

	cache->process = process;
	cache->heap.layout = *layout;
	return cache;
}

static void clear_cache(struct v8_cache *cache)
{
	vector_for_each(entry, &cache->entries)
		v8_function_destroy(entry->function);
	vector_for_each(code, &cache->codes)
		v8_code_destroy(*code);
	vector_deinit(&cache->entries);
	vector_deinit(&cache->codes);
	intern_table_release(&cache->keys);
	v8_symbol_table_clear(&cache->symbols, cache->process->host);
	cache->object_size = 0;
	cache->generation++;
}

static void free_if_unused(struct v8_cache *cache)
{
	if (cache->process || cache->task_count)
		return;
	v8_heap_deinit(&cache->heap);
	v8_script_cache_clear(&cache->scripts);
	free(cache);
}

void v8_cache_destroy(struct v8_cache *cache)
{
	if (!cache)
		return;
	clear_cache(cache);
	cache->process = nullptr;
	free_if_unused(cache);
}

void v8_cache_trim(struct v8_cache *cache)
{
	size_t size = cache->object_size + cache->entries.capacity * sizeof(struct entry) +
		      intern_get_memory(&cache->keys) +
		      2 * intern_get_memory(&cache->symbols.texts);

	if (size > MAX_CACHE_SIZE ||
	    (size > SMALL_CACHE_SIZE && !cache->task_count && memory_budget_get_exceeded_limit()))
		clear_cache(cache);
}

/* The result is valid until the next call. */
static struct entry *get_entry(struct v8_cache *cache, struct entry_key key)
{
	return vector_get_or_extend(&cache->entries, intern_add(&cache->keys, &key, sizeof(key)));
}

static struct entry *get_pc_entry(struct v8_cache *cache, uint64_t pc)
{
	return get_entry(cache, (struct entry_key){.address = pc, .kind = ENTRY_PC});
}

/* Returns the index of the first code that ends after `address`. */
static size_t find_code_index(const struct v8_cache *cache, uint64_t address)
{
	size_t low = 0, high = cache->codes.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		const struct v8_code *code = cache->codes.items[middle];

		if (code->start + code->size <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void intern_name(struct v8_cache *cache, struct v8_name *name)
{
	if (name->function)
		name->symbol = v8_symbol_table_add(&cache->symbols, name->function, name->file);
	v8_name_deinit(name);
}

/* Takes `code`, which replaces all that it overlaps. */
static void insert_code(struct v8_cache *cache, struct v8_code *code)
{
	size_t first = find_code_index(cache, code->start), end = first;

	vector_for_each(name, &code->names)
		intern_name(cache, name);
	for (;
	     end < cache->codes.count && cache->codes.items[end]->start < code->start + code->size;
	     end++) {
		struct v8_code *previous = cache->codes.items[end];

		if (previous->start == code->start && previous->identity == code->identity)
			code->first_seen_ns = previous->first_seen_ns;
		cache->object_size -= v8_code_get_memory_size(previous);
		v8_code_destroy(previous);
		cache->generation++;
	}
	vector_reserve(&cache->codes, cache->codes.count + 1);
	memmove(cache->codes.items + first + 1, cache->codes.items + end,
		(cache->codes.count - end) * sizeof(struct v8_code *));
	cache->codes.items[first] = code;
	cache->codes.count += 1 - (end - first);
	cache->object_size += v8_code_get_memory_size(code);
}

static size_t get_function_size(const struct v8_function *function)
{
	return function ?
		       sizeof(*function) + function->lines.capacity * sizeof(struct v8_line_row) :
		       0;
}

static void store_response(struct v8_cache *cache, struct read_task *task)
{
	struct v8_function *function = task->response.function;

	if (task->request.pc)
		get_pc_entry(cache, task->request.pc)->read_time_ns = task->read_time_ns;
	if (task->response.code) {
		task->response.code->first_seen_ns = task->read_time_ns;
		task->response.code->read_time_ns = task->read_time_ns;
		insert_code(cache, TAKE(task->response.code));
	}

	struct entry *entry = get_entry(cache, task->key);

	entry->is_pending = false;
	entry->read_time_ns = task->read_time_ns;
	/* A SharedFunctionInfo that has moved since an earlier read keeps that result. */
	if (task->key.kind == ENTRY_SHARED_INFO &&
	    (!function || function->identity != task->key.identity))
		return;
	if (function)
		intern_name(cache, &function->name);
	cache->object_size += get_function_size(function) - get_function_size(entry->function);
	v8_function_destroy(entry->function);
	entry->function = TAKE(task->response.function);
}

static void run_task(struct remote_task *base, struct remote_reader *reader)
{
	struct read_task *task = container_of(base, struct read_task, task);
	struct v8_cache *cache = task->cache;

	task->read_time_ns = MAX(task->read_time_ns, clock_get_time_ns());
	cache->heap.reader = reader;
	task->response = v8_request_run(&task->request, &cache->heap, &cache->scripts);
}

static void complete_task(struct remote_task *base, bool is_cancelled)
{
	struct read_task *task = container_of(base, struct read_task, task);
	struct v8_cache *cache = task->cache;

	if (!is_cancelled && cache->process)
		store_response(cache, task);
	v8_function_destroy(task->response.function);
	v8_code_destroy(task->response.code);
	free(task);
	cache->task_count--;
	free_if_unused(cache);
}

/* One task for each key at a time: the frames of a function mostly need the same code. */
static void submit_task(struct v8_cache *cache, struct entry_key key, const struct v8_query *query)
{
	struct entry *entry = get_entry(cache, key);

	if (entry->is_pending)
		return;

	struct read_task *task = NEW(struct read_task);

	*task = (struct read_task){.task = {.run = run_task, .complete = complete_task},
				   .cache = cache,
				   .key = key,
				   .request = query->request,
				   .read_time_ns = query->time_ns};
	entry->is_pending = true;
	cache->task_count++;
	remote_memory_submit(cache->process->memory, &task->task);
}

/*
 * Two functions can have the same bytes at the same address, above all in their prologues. So a
 * fingerprint suffices only together with the identity of the frame's function.
 */
static const struct v8_code *find_current_code(struct v8_cache *cache, const struct v8_query *query)
{
	uint64_t pc = query->request.pc;
	size_t index = find_code_index(cache, pc);
	struct v8_code *code = index < cache->codes.count ? cache->codes.items[index] : nullptr;

	if (!code || code->start > pc ||
	    (query->fingerprint && !v8_code_matches(code, pc, *query->fingerprint)))
		return nullptr;
	if (query->fingerprint && code->identity == query->identity) {
		code->first_seen_ns = MIN(code->first_seen_ns, query->time_ns);
		return code;
	}
	return code->read_time_ns >= query->time_ns ? code : nullptr;
}

static struct entry_key get_function_key(const struct v8_query *query)
{
	return (struct entry_key){query->request.function_pointer, query->identity,
				  query->request.is_closure ? ENTRY_CLOSURE : ENTRY_SHARED_INFO};
}

struct v8_lookup v8_cache_find(struct v8_cache *cache, const struct v8_query *query)
{
	const struct v8_request *request = &query->request;
	struct entry_key key = {.address = request->pc, .kind = ENTRY_PC};
	struct v8_lookup lookup = {};

	cache->newest_query_ns = MAX(cache->newest_query_ns, query->time_ns);
	if (request->is_closure)
		cache->frame_match_end_ns =
			MAX(cache->frame_match_end_ns, query->time_ns + FRAME_MATCH_WINDOW_NS);
	if (request->function_pointer) {
		key = get_function_key(query);

		const struct entry *entry = get_entry(cache, key);

		lookup.is_pending = entry->read_time_ns < query->time_ns &&
				    (request->is_closure || !entry->function);
		lookup.function = lookup.is_pending ? nullptr : entry->function;
	}
	if (request->pc) {
		lookup.code = find_current_code(cache, query);
		if (!lookup.code && get_pc_entry(cache, request->pc)->read_time_ns < query->time_ns)
			lookup.is_pending = true;
	}
	if (lookup.is_pending)
		submit_task(cache, key, query);
	return lookup;
}

static struct entry *get_frame_entry(struct v8_cache *cache, struct v8_frame_key frame)
{
	return get_entry(cache, (struct entry_key){frame.code_address, frame.fp, ENTRY_FRAME});
}

void v8_cache_add_frame(struct v8_cache *cache, const struct v8_query *query,
			struct v8_frame_key frame)
{
	if (query->time_ns > cache->frame_match_end_ns)
		return;

	struct entry_key key = get_function_key(query);
	uint32_t id = intern_find(&cache->keys, &key, sizeof(key));
	uint32_t identity = cache->entries.items[id].function->identity;
	struct entry *entry = get_frame_entry(cache, frame);

	/* The first match is the nearest in time. */
	if (!entry->function_entry_id ||
	    query->time_ns > entry->read_time_ns + FRAME_MATCH_WINDOW_NS)
		*entry = (struct entry){.read_time_ns = query->time_ns,
					.function_entry_id = id,
					.function_identity = identity};
}

struct v8_lookup v8_cache_find_frame(struct v8_cache *cache, uint64_t time_ns,
				     struct v8_frame_key frame)
{
	const struct entry *entry = get_frame_entry(cache, frame);

	if (!entry->function_entry_id ||
	    MAX(entry->read_time_ns, time_ns) - MIN(entry->read_time_ns, time_ns) >
		    FRAME_MATCH_WINDOW_NS)
		return (struct v8_lookup){.is_pending = cache->newest_query_ns <
							time_ns + FRAME_MATCH_WINDOW_NS};

	const struct v8_function *function =
		cache->entries.items[entry->function_entry_id].function;

	return (struct v8_lookup){
		function && function->identity == entry->function_identity ? function : nullptr};
}

static struct recent_site *get_recent_site(struct v8_cache *cache, uint64_t address)
{
	return &cache->recent_sites[v8_hash_words(address, 0) % RECENT_SITE_COUNT];
}

void v8_cache_add_site(struct v8_cache *cache, const struct v8_captured_frame *frame,
		       uint64_t address, struct v8_site site)
{
	*get_recent_site(cache, address) =
		(struct recent_site){*frame, address, cache->generation, site};
}

const struct v8_site *v8_cache_find_site(struct v8_cache *cache,
					 const struct v8_captured_frame *frame, uint64_t address,
					 uint64_t time_ns)
{
	const struct recent_site *recent = get_recent_site(cache, address);

	cache->newest_query_ns = MAX(cache->newest_query_ns, time_ns);
	if (time_ns <= cache->frame_match_end_ns || recent->address != address ||
	    recent->generation != cache->generation || recent->frame.identity != frame->identity ||
	    recent->frame.code.pc != frame->code.pc || recent->frame.code.hash != frame->code.hash)
		return nullptr;
	return &recent->site;
}
