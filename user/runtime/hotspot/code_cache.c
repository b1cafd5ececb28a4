#include "runtime/hotspot/code_cache.h"

#include "base/clock.h"
#include "runtime/hotspot/read_batch.h"

constexpr size_t SOFT_SIZE_LIMIT = 16 << 20; /* above it, idle entries are evicted */
constexpr size_t HARD_SIZE_LIMIT = 64 << 20; /* above it, no blob is added */
constexpr uint64_t IDLE_TIMEOUT_NS = 2 * NS_PER_SECOND;
constexpr unsigned RECENT_BLOB_BITS = 12;

/* A blob, a method, or an address at which there was none. */
struct cache_entry {
	uint64_t start;
	uint64_t end; /* 0 for a method */
	struct code_blob *blob;
	struct java_method *method;
	uint64_t first_read_ns; /* the end of the batch that created the blob or method */
	uint64_t used_ns;
	/* Of the last batch that read it: */
	uint64_t verified_ns; /* its start; 0 before one */
	uint64_t epoch;
	bool may_have_freed_code;
	bool is_live; /* what was read is known not to be the remains of an unloaded class */
	uint64_t batch_number; /* of the last request for it */
	UT_hash_handle hh;
};

struct hotspot_cache {
	struct runtime_process *process;
	const struct hotspot_vm *vm;
	struct batch_reader *reader;
	VECTOR(struct cache_entry *) blobs; /* sorted and disjoint */
	struct cache_entry *methods;	    /* by address */
	struct cache_entry *recent_blobs[1 << RECENT_BLOB_BITS];
	size_t memory_size;
	uint64_t completed_batch_number;
	uint64_t pending_time_ns; /* of the latest sample that awaits a batch */
	uint64_t last_eviction_ns;
	uint64_t failed_ns; /* when a batch last failed, as they do once the process has exited */
};

static size_t get_entry_size(const struct cache_entry *entry)
{
	return sizeof(*entry) + (entry->blob ? code_blob_get_memory(entry->blob) : 0);
}

static void destroy_entry(struct hotspot_cache *cache, struct cache_entry *entry)
{
	struct runtime_host *host = cache->process->host;

	cache->memory_size -= get_entry_size(entry);
	if (entry->blob)
		host->retire(host, &entry->blob->owner);
	if (entry->method)
		host->retire(host, &entry->method->owner);
	free(entry);
}

static struct cache_entry *create_entry(struct hotspot_cache *cache, struct cache_entry initial)
{
	cache->memory_size += get_entry_size(&initial);
	return alloc_copy(&initial, sizeof(initial));
}

/* Returns the index of the first blob entry that ends after `address`. */
static size_t find_blob_index(const struct hotspot_cache *cache, uint64_t address)
{
	size_t low = 0, high = cache->blobs.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (cache->blobs.items[middle]->end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static struct cache_entry *find_blob_entry(const struct hotspot_cache *cache, uint64_t address)
{
	size_t index = find_blob_index(cache, address);

	return index < cache->blobs.count && cache->blobs.items[index]->start <= address ?
		       cache->blobs.items[index] :
		       nullptr;
}

/* Inserts `entry`, and removes those that it overlaps. Leaves recent_blobs to the caller. */
static void insert_blob_entry(struct hotspot_cache *cache, struct cache_entry *entry)
{
	size_t first = find_blob_index(cache, entry->start), end = first;

	for (; end < cache->blobs.count && cache->blobs.items[end]->start < entry->end; end++)
		destroy_entry(cache, cache->blobs.items[end]);
	vector_reserve(&cache->blobs, cache->blobs.count + 1);
	memmove(cache->blobs.items + first + 1, cache->blobs.items + end,
		(cache->blobs.count - end) * sizeof(void *));
	cache->blobs.items[first] = entry;
	cache->blobs.count = cache->blobs.count + 1 - (end - first);
}

static void mark_verified(struct cache_entry *entry, const struct read_batch *batch)
{
	entry->verified_ns = entry->used_ns = batch->start_ns;
	entry->epoch = batch->epoch;
	entry->may_have_freed_code = batch->may_have_freed_code;
}

/* Returns false if no entry was added or removed. */
static bool store_blob(struct hotspot_cache *cache, struct read_request *request,
		       const struct read_batch *batch)
{
	struct cache_entry *entry = find_blob_entry(cache, request->address);
	struct code_blob *blob = request->blob;

	if (entry && entry->blob && entry->blob->start == request->blob_start &&
	    entry->blob->identity == request->identity && (entry->is_live || !blob)) {
		if (entry->is_live)
			mark_verified(entry, batch);
		return false;
	}
	if (request->identity && !blob)
		return false; /* evicted or replaced meanwhile; the sample requests it again */

	struct cache_entry initial = {request->address, request->address + 1};

	if (blob && cache->memory_size < HARD_SIZE_LIMIT)
		initial = (struct cache_entry){blob->start, blob->end, TAKE(request->blob),
					       .first_read_ns = batch->end_ns,
					       .is_live = blob->has_live_methods};
	mark_verified(&initial, batch);
	insert_blob_entry(cache, create_entry(cache, initial));
	return true;
}

static void store_method(struct hotspot_cache *cache, struct read_request *request,
			 const struct read_batch *batch)
{
	struct runtime_host *host = cache->process->host;
	struct cache_entry *entry;

	HASH_FIND(hh, cache->methods, &request->address, sizeof(uint64_t), entry);
	if (!entry)
		return;
	if (entry->method != request->method) {
		if (entry->method)
			host->retire(host, &entry->method->owner);
		entry->method = TAKE(request->method);
		entry->first_read_ns = batch->end_ns;
		entry->is_live = false;
	}
	if (entry->method && !entry->method->is_permanent && entry->epoch != batch->epoch)
		entry->is_live = false;
	mark_verified(entry, batch);
}

/* Evicts the entries that were last used before `time_ns`, and await no batch. */
static void evict_entries(struct hotspot_cache *cache, uint64_t time_ns)
{
	struct cache_entry *entry, *next;
	size_t count = 0;

	vector_for_each(blob, &cache->blobs) {
		if ((*blob)->used_ns < time_ns &&
		    (*blob)->batch_number <= cache->completed_batch_number)
			destroy_entry(cache, *blob);
		else
			cache->blobs.items[count++] = *blob;
	}
	cache->blobs.count = count;
	HASH_ITER(hh, cache->methods, entry, next) {
		if (entry->used_ns < time_ns &&
		    entry->batch_number <= cache->completed_batch_number) {
			HASH_DEL(cache->methods, entry);
			destroy_entry(cache, entry);
		}
	}
}

static void store_batch(void *context, struct read_batch *batch)
{
	struct hotspot_cache *cache = context;
	uint64_t time_ns = batch->start_ns;
	bool has_changed = false;

	cache->completed_batch_number = batch->number;
	cache->pending_time_ns = 0;
	if (batch->has_failed) {
		cache->failed_ns = time_ns;
		return;
	}
	vector_for_each(request, &batch->requests) {
		if (request->is_method)
			store_method(cache, request, batch);
		else
			has_changed |= store_blob(cache, request, batch);
	}
	if (cache->memory_size > SOFT_SIZE_LIMIT &&
	    time_ns > cache->last_eviction_ns + IDLE_TIMEOUT_NS) {
		evict_entries(cache, time_ns - IDLE_TIMEOUT_NS);
		cache->last_eviction_ns = time_ns;
		has_changed = true;
	}
	if (has_changed)
		memset(cache->recent_blobs, 0, sizeof(cache->recent_blobs));
}

struct hotspot_cache *hotspot_cache_create(struct runtime_process *process,
					   const struct hotspot_vm *vm)
{
	struct hotspot_cache *cache = NEW(struct hotspot_cache);

	cache->process = process;
	cache->vm = vm;
	cache->reader = batch_reader_create(process->memory, vm, store_batch, cache);
	return cache;
}

void hotspot_cache_destroy(struct hotspot_cache *cache)
{
	if (!cache)
		return;
	cache->completed_batch_number = UINT64_MAX;
	evict_entries(cache, UINT64_MAX);
	vector_deinit(&cache->blobs);
	batch_reader_drop(cache->reader);
	free(cache);
}

struct java_sample java_sample_make(uint64_t time_ns, struct section_view section)
{
	const struct hotspot_sample *capture = section.bytes;
	bool is_valid = section.size >= sizeof(*capture) &&
			capture->blob_count <=
				(section.size - sizeof(*capture)) / sizeof(capture->blobs[0]);

	return (struct java_sample){time_ns, is_valid ? capture : nullptr};
}

/* The unwinder needs the entries mostly in their order, so the search starts at the last match. */
static const struct hotspot_blob_identity *find_captured_identity(struct java_sample *sample,
								  uint32_t offset)
{
	size_t count = sample->capture ? sample->capture->blob_count : 0;

	for (size_t i = 0; i < count; i++) {
		size_t index = sample->cursor + i - (sample->cursor + i < count ? 0 : count);

		if (sample->capture->blobs[index].offset == offset) {
			sample->cursor = index;
			return &sample->capture->blobs[index].identity;
		}
	}
	return nullptr;
}

/* Whether `entry` was read after `sample`, with no class unloaded in between. */
static bool is_read_in_same_epoch(const struct cache_entry *entry, const struct java_sample *sample)
{
	/* The epoch never falls, so if it is still 0, it was 0 at the sample. */
	return sample->time_ns <= entry->verified_ns &&
	       entry->epoch == (sample->capture ? sample->capture->epoch : 0);
}

static bool is_blob_proven(const struct hotspot_vm *vm, struct cache_entry *entry,
			   struct java_sample *sample, uint64_t address)
{
	uint64_t size = entry->end - entry->start;

	/* These two blobs are never freed. */
	if (vm->interpreter_start - entry->start < size ||
	    vm->call_stub_return - entry->start < size)
		return true;

	const struct hotspot_blob_identity *identity =
		find_captured_identity(sample, address - vm->code_start);
	bool is_same_blob = identity ? code_blob_has_identity(entry->blob, *identity) :
				       sample->time_ns <= entry->verified_ns &&
					       (sample->time_ns >= entry->first_read_ns ||
						!entry->may_have_freed_code);

	entry->is_live |= is_same_blob && is_read_in_same_epoch(entry, sample);
	return is_same_blob && entry->is_live;
}

static bool is_method_proven(struct cache_entry *entry, const struct java_sample *sample,
			     uint64_t pool_cache)
{
	const struct java_method *method = entry->method;

	if (pool_cache && pool_cache != method->pool_cache)
		return false;
	if (is_read_in_same_epoch(entry, sample)) {
		/* Unlike a frame, a register can point to a method that was unloaded earlier. */
		entry->is_live |= pool_cache || method->is_permanent;
		return true;
	}
	if (method->is_permanent && sample->time_ns >= entry->first_read_ns)
		return entry->is_live |= pool_cache != 0;
	return entry->is_live && sample->capture && sample->capture->epoch == entry->epoch;
}

/* For an entry that is not proven. Another read can help only if the last one preceded `time_ns`.
 */
static enum cache_result request_entry(struct hotspot_cache *cache, struct cache_entry *entry,
				       uint64_t address, uint64_t time_ns)
{
	struct read_request request = {.address = address, .is_method = !entry->end};

	if (time_ns <= MAX(entry->verified_ns, cache->failed_ns))
		return CACHE_ABSENT;
	cache->pending_time_ns = time_ns;
	if (entry->batch_number > cache->completed_batch_number)
		return CACHE_PENDING;
	if (entry->blob && entry->is_live) {
		request.blob_start = entry->blob->start;
		request.identity = entry->blob->identity;
		request.is_nmethod = code_blob_is_nmethod(entry->blob);
	}
	entry->batch_number = batch_reader_add(cache->reader, request);
	return CACHE_PENDING;
}

enum cache_result hotspot_cache_find_blob(struct hotspot_cache *cache, struct java_sample *sample,
					  uint64_t address, struct code_blob **out)
{
	struct cache_entry **recent =
		&cache->recent_blobs[address * 0x9e3779b97f4a7c15 >> (64 - RECENT_BLOB_BITS)];
	struct cache_entry *entry = *recent;

	if (!entry || address < entry->start || address >= entry->end)
		entry = find_blob_entry(cache, address);
	if (!entry) {
		if (cache->memory_size > 2 * HARD_SIZE_LIMIT)
			return CACHE_ABSENT;
		entry = create_entry(cache, (struct cache_entry){address, address + 1});
		insert_blob_entry(cache, entry);
	}
	*recent = entry;
	*out = entry->blob;
	entry->used_ns = sample->time_ns;
	if (entry->blob && is_blob_proven(cache->vm, entry, sample, address))
		return CACHE_FOUND;
	return request_entry(cache, entry, address, sample->time_ns);
}

enum cache_result hotspot_cache_find_method(struct hotspot_cache *cache,
					    const struct java_sample *sample, uint64_t address,
					    uint64_t pool_cache, struct java_method **out)
{
	struct cache_entry *entry;

	HASH_FIND(hh, cache->methods, &address, sizeof(address), entry);
	if (!entry) {
		if (cache->memory_size > 2 * HARD_SIZE_LIMIT)
			return CACHE_ABSENT;
		entry = create_entry(cache, (struct cache_entry){address});
		HASH_ADD(hh, cache->methods, start, sizeof(address), entry);
	}
	*out = entry->method;
	entry->used_ns = sample->time_ns;
	if (entry->method && is_method_proven(entry, sample, pool_cache))
		return CACHE_FOUND;
	return request_entry(cache, entry, address, sample->time_ns);
}

bool hotspot_cache_is_pending(const struct hotspot_cache *cache, uint64_t time_ns)
{
	return cache->pending_time_ns == time_ns;
}
