#include "runtime/interpreter_cache.h"

enum {
	MAX_CACHE_SIZE = 16 << 20,
	/* While all caches together are larger than this, each gets the small limit. */
	MAX_TOTAL_SIZE = 128 << 20,
	SMALL_CACHE_SIZE = 512 << 10,
	ENTRY_SIZE = 128, /* including the key and allocator overhead */
};

enum fetch_state : uint8_t { FETCH_NONE, FETCH_PENDING, FETCH_DONE };

struct entry {
	struct interpreter_code *code;
	enum fetch_state fetch_state;
};

struct fetch_task {
	struct remote_task task;
	struct interpreter_cache *cache;
	const struct interpreter_cache_type *type;
	void *context;
	void *key;
	struct interpreter_code *code;
};

struct interpreter_cache {
	struct runtime_process *process;
	const struct interpreter_cache_type *type;
	const void *context;
	struct intern_table keys;
	VECTOR(struct entry) entries; /* by key */
	size_t size;
};

static size_t total_size; /* accessed only by the drain thread */

static void add_cache_size(struct interpreter_cache *cache, ssize_t size_delta)
{
	cache->size += size_delta;
	total_size += size_delta;
}

static void retire_code(struct interpreter_cache *cache, struct entry *entry)
{
	struct runtime_host *host = cache->process->host;

	if (!entry->code)
		return;
	add_cache_size(cache, -(ssize_t)entry->code->memory_size);
	host->retire(host, &TAKE(entry->code)->owner);
}

static void clear_cache(struct interpreter_cache *cache)
{
	vector_for_each(entry, &cache->entries)
		retire_code(cache, entry);
	vector_deinit(&cache->entries);
	intern_table_release(&cache->keys);
	add_cache_size(cache, -(ssize_t)cache->size);
}

struct interpreter_cache *interpreter_cache_create(struct runtime_process *process,
						   const struct interpreter_cache_type *type,
						   const void *context)
{
	struct interpreter_cache *cache = NEW(struct interpreter_cache);

	*cache = (struct interpreter_cache){.process = process, .type = type, .context = context};
	return cache;
}

void interpreter_cache_destroy(struct interpreter_cache *cache)
{
	if (!cache)
		return;
	clear_cache(cache);
	free(cache);
}

bool interpreter_cache_trim(struct interpreter_cache *cache)
{
	if (cache->size <= (total_size > MAX_TOTAL_SIZE ? SMALL_CACHE_SIZE : MAX_CACHE_SIZE))
		return false;
	clear_cache(cache);
	return true;
}

static struct entry *get_entry(struct interpreter_cache *cache, const void *key)
{
	uint32_t id = intern_add(&cache->keys, key, cache->type->key_size);

	if (id >= cache->entries.count)
		add_cache_size(cache, ENTRY_SIZE);
	return vector_get_or_extend(&cache->entries, id);
}

static bool is_complete(const struct entry *entry)
{
	return entry->code && entry->code->is_complete;
}

static void destroy_code(struct interpreter_code *code)
{
	if (code)
		code->owner.destroy(&code->owner, nullptr);
}

/* Takes ownership of `code`, which may be nullptr. */
static void update_entry(struct interpreter_cache *cache, struct entry *entry,
			 struct interpreter_code *code)
{
	if (!code || is_complete(entry) || (entry->code && !code->is_complete)) {
		destroy_code(code);
		return;
	}
	retire_code(cache, entry);
	entry->code = code;
	add_cache_size(cache, (ssize_t)code->memory_size);
}

bool interpreter_cache_has_complete_code(struct interpreter_cache *cache, const void *key)
{
	return is_complete(get_entry(cache, key));
}

void interpreter_cache_add(struct interpreter_cache *cache, const void *key,
			   struct interpreter_code *code)
{
	update_entry(cache, get_entry(cache, key), code);
}

static void run_fetch(struct remote_task *task, struct remote_reader *reader)
{
	struct fetch_task *fetch = container_of(task, struct fetch_task, task);

	fetch->code = fetch->type->fetch_code(reader, fetch->context, fetch->key);
}

static void complete_fetch(struct remote_task *task, bool is_cancelled)
{
	scoped(memory) struct fetch_task *fetch = container_of(task, struct fetch_task, task);
	scoped(memory) void *key = fetch->key;

	free(fetch->context);
	if (is_cancelled) {
		destroy_code(fetch->code);
		return;
	}

	struct entry *entry = get_entry(fetch->cache, key);

	entry->fetch_state = FETCH_DONE;
	update_entry(fetch->cache, entry, fetch->code);
}

static void submit_fetch(struct interpreter_cache *cache, const void *key)
{
	struct fetch_task *fetch = NEW(struct fetch_task);

	*fetch = (struct fetch_task){.task = {.run = run_fetch, .complete = complete_fetch},
				     .cache = cache,
				     .type = cache->type,
				     .context =
					     alloc_copy(cache->context, cache->type->context_size),
				     .key = alloc_copy(key, cache->type->key_size)};
	remote_memory_submit(cache->process->memory, &fetch->task);
}

struct interpreter_code *interpreter_cache_find(struct interpreter_cache *cache, const void *key,
						bool *is_pending)
{
	struct entry *entry = get_entry(cache, key);

	if (is_complete(entry))
		return entry->code;
	/*
	 * Submitted even after exit: while this sample is deferred, a later one may supply a copy.
	 */
	if (entry->fetch_state == FETCH_NONE) {
		entry->fetch_state = FETCH_PENDING;
		submit_fetch(cache, key);
	}
	*is_pending |= entry->fetch_state == FETCH_PENDING;
	return entry->code;
}
