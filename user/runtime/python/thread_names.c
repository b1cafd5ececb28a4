#include "runtime/python/thread_names.h"

#include "base/clock.h"
#include "base/hash.h"
#include "runtime/python/attributes.h"
#include "runtime/python/fetch.h"

constexpr uint64_t REFRESH_INTERVAL_NS = NS_PER_SECOND; /* a thread can be renamed */
constexpr size_t MAX_THREAD_COUNT = 16384;
constexpr size_t MAX_NAME_SIZE = 256;

/* Queued samples refer to the text, so it is retired like code. */
struct name_text {
	struct code_owner owner;
	char text[];
};

struct python_thread_name {
	uint32_t tid;
	struct python_thread_key key;
	uint64_t requested_ns;
	bool is_pending; /* no read has completed */
	struct name_text *name;
	UT_hash_handle hh;
};

struct name_request {
	struct remote_task task;
	struct python_thread_names *names;
	struct python_layout layout;
	uint32_t tid;
	struct python_thread_key key;
	struct buffer name;
};

void python_fetch_thread_name(struct remote_reader *remote, const struct python_layout *layout,
			      struct python_thread_key key, struct buffer *out)
{
	constexpr uint64_t FIRST_DIGIT = 24; /* of an int; it has 30 bits, and a tid at most 22 */
	uint64_t name = python_fetch_attribute(remote, layout, key.object, "_name");
	scoped(buffer) struct buffer bytes = {};
	struct reader text = python_fetch_part(remote, layout, PYTHON_NAME,
					       name + layout->object_prefix, &bytes);
	/* The object may be freed and reused at any time, so it is validated last. */
	uint64_t id_object = python_fetch_attribute(remote, layout, key.object, "_native_id");
	uint32_t native_id;

	if (remote_reader_read(remote, id_object + layout->object_prefix + FIRST_DIGIT,
			       sizeof(native_id), &native_id) &&
	    native_id == key.native_id &&
	    python_fetch_attribute(remote, layout, key.object, "_name") == name)
		python_decode_text(layout, text, out);
}

static void destroy_text(struct code_owner *owner, struct naming *naming)
{
	free(container_of(owner, struct name_text, owner));
}

static void retire_text(struct python_thread_names *names, struct python_thread_name *thread)
{
	if (thread->name)
		names->process->host->retire(names->process->host, &TAKE(thread->name)->owner);
}

static struct python_thread_name *find_thread(const struct python_thread_names *names, uint32_t tid)
{
	struct python_thread_name *thread;

	HASH_FIND(hh, names->by_tid, &tid, sizeof(tid), thread);
	return thread;
}

static void remove_thread(struct python_thread_names *names, struct python_thread_name *thread)
{
	retire_text(names, thread);
	HASH_DEL(names->by_tid, thread);
	free(thread);
}

static bool is_same_key(struct python_thread_key first, struct python_thread_key second)
{
	return first.object == second.object && first.native_id == second.native_id;
}

static void run_request(struct remote_task *task, struct remote_reader *reader)
{
	struct name_request *request = container_of(task, struct name_request, task);

	python_fetch_thread_name(reader, &request->layout, request->key, &request->name);
}

static void complete_request(struct remote_task *task, bool is_cancelled)
{
	scoped(memory) struct name_request *request = container_of(task, struct name_request, task);
	scoped(buffer) struct buffer name = request->name;
	struct python_thread_name *thread =
		is_cancelled ? nullptr : find_thread(request->names, request->tid);
	size_t size = MIN(name.size, MAX_NAME_SIZE);

	if (!thread || !is_same_key(thread->key, request->key))
		return;
	thread->is_pending = false;
	if (!size)
		return;
	retire_text(request->names, thread);
	thread->name = alloc_zeroed(1, sizeof(*thread->name) + size + 1);
	thread->name->owner.destroy = destroy_text;
	memcpy(thread->name->text, name.data, size);
}

static struct python_thread_name *add_thread(struct python_thread_names *names, uint32_t tid,
					     struct python_thread_key key)
{
	struct python_thread_name *thread = NEW(struct python_thread_name);

	/* Thread exits are not reported, so the oldest entry is evicted. */
	if (HASH_COUNT(names->by_tid) >= MAX_THREAD_COUNT)
		remove_thread(names, names->by_tid);
	*thread = (struct python_thread_name){.tid = tid, .key = key, .is_pending = true};
	HASH_ADD(hh, names->by_tid, tid, sizeof(tid), thread);
	return thread;
}

bool python_thread_names_update(struct python_thread_names *names, const struct sample_header *head,
				struct python_thread_key key)
{
	struct python_thread_name *thread = find_thread(names, head->tid);
	uint64_t time_ns = head->header.time_ns;

	if (thread && !is_same_key(thread->key, key))
		remove_thread(names, TAKE(thread));
	if (!key.object)
		return true;
	if (thread && time_ns < thread->requested_ns + REFRESH_INTERVAL_NS)
		return !thread->is_pending;

	struct name_request *request = NEW(struct name_request);

	*request = (struct name_request){.task = {.run = run_request, .complete = complete_request},
					 .names = names,
					 .layout = names->process->settings->python.layout,
					 .tid = head->tid,
					 .key = key};
	remote_memory_submit(names->process->memory, &request->task);
	thread = thread ?: add_thread(names, head->tid, key);
	thread->requested_ns = time_ns;
	return !thread->is_pending;
}

const char *python_thread_names_find(const struct python_thread_names *names, uint32_t tid)
{
	const struct python_thread_name *thread = find_thread(names, tid);

	return thread && thread->name ? thread->name->text : nullptr;
}

void python_thread_names_deinit(struct python_thread_names *names)
{
	while (names->by_tid)
		remove_thread(names, names->by_tid);
}
