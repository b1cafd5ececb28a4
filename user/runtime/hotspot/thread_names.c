#include "runtime/hotspot/thread_names.h"

#include "base/clock.h"
#include "base/utf8.h"

constexpr uint64_t REFRESH_INTERVAL_NS = 3 * NS_PER_SECOND;
constexpr size_t MAX_THREADS = 1 << 16;
constexpr size_t MAX_TABLES_SIZE = 4 << 20;
/* How much is searched of a Thread, a String and a byte array. */
constexpr size_t THREAD_SIZE = 128;
constexpr size_t STRING_SIZE = 32;
constexpr size_t BYTE_ARRAY_SIZE = 280;

struct thread_key {
	uint32_t tid;
	char comm[COMM_SIZE];
};

struct name_request {
	struct thread_key key;
	uint64_t sp;
	struct buffer name;
};

struct name_task {
	struct remote_task task;
	struct thread_names *names; /* not for the worker */
	struct hotspot_layout layout;
	VECTOR(struct name_request) requests;
};

/* It has no frames. Retiring it frees the names after the samples that refer to them. */
struct name_storage {
	struct code_owner owner;
	struct intern_table strings;
};

struct thread_entry {
	const char *name;
	uint64_t requested_ns;
	bool was_read;
};

struct thread_names {
	struct runtime_process *process;
	const struct hotspot_vm *vm;
	struct intern_table keys;
	VECTOR(struct thread_entry) entries; /* by the key's id */
	struct name_storage *storage;
	struct name_task *next_task; /* collects requests while another task runs */
	bool is_reading;
};

struct heap_reader {
	struct vm_reader reader;
	const char *prefix;
	size_t reference_size; /* 4 for compressed references */
	uint64_t base;
	unsigned shift;
};

/* `characters` has Latin-1 if `width` is 1, and else UTF-16. */
static void decode_string(struct reader characters, size_t width, struct buffer *out)
{
	while (reader_get_remaining(&characters)) {
		uint32_t unit = reader_read_unsigned(&characters, width);

		if (unit >> 10 == 0xd800 >> 10)
			unit = 0x10000 +
			       ((unit & 0x3ff) << 10 | (reader_read_u16(&characters) & 0x3ff));
		utf8_append_code_point(out, unit);
	}
}

/* The offsets of the length and the data depend on the size of object headers. */
static bool match_byte_array(const uint8_t *bytes, const char *prefix, struct buffer *out)
{
	static const struct {
		uint8_t length, data;
	} layouts[] = {{12, 16}, {8, 12}, {16, 20}, {16, 24}};

	for (size_t i = 0; i < 2 * ARRAY_SIZE(layouts); i++) {
		size_t data = layouts[i / 2].data;
		uint32_t length;

		memcpy(&length, bytes + layouts[i / 2].length, sizeof(length));
		if (length > UINT16_MAX)
			continue;
		decode_string(reader_make(bytes + data, MIN(length, BYTE_ARRAY_SIZE - data)),
			      1 + i % 2, out);
		if (strncmp(buffer_get_string(out), prefix, COMM_SIZE - 1) == 0)
			return true;
		out->size = 0;
	}
	return false;
}

/*
 * Follows each reference-sized slot of the object at `address`, `depth` times. This needs no field
 * offsets, and the prefix shows that the result is the name, even if the collector is moving it.
 */
static bool search_object(struct heap_reader heap, uint64_t address, unsigned depth,
			  struct buffer *out)
{
	static const size_t sizes[] = {BYTE_ARRAY_SIZE, STRING_SIZE, THREAD_SIZE};
	uint8_t bytes[BYTE_ARRAY_SIZE];

	vm_read_bytes(&heap.reader, address, sizes[depth], bytes);
	if (heap.reader.failed)
		return false;
	if (!depth)
		return match_byte_array(bytes, heap.prefix, out);

	struct reader slots = reader_make(bytes, sizes[depth]);

	reader_read_u64(&slots); /* the mark word */
	while (reader_get_remaining(&slots)) {
		uint64_t reference = reader_read_unsigned(&slots, heap.reference_size);

		if (reference &&
		    search_object(heap, heap.base + (reference << heap.shift), depth - 1, out))
			return true;
	}
	return false;
}

/* Sets `out` to the name of the JavaThread at `thread`, if it starts with `prefix`. */
static void read_thread_name(struct vm_reader reader, uint64_t thread, const char *prefix,
			     struct buffer *out)
{
	uint64_t handle = vm_read_field(&reader, thread, THREAD_OBJECT);
	uint64_t object = vm_read_integer(&reader, handle, sizeof(object));
	uint64_t base = vm_read_field(&reader, 0, VM_REFERENCE_BASE);
	unsigned shift = vm_read_field(&reader, 0, VM_REFERENCE_SHIFT) % 32;

	if (!search_object((struct heap_reader){reader, prefix, 4, base, shift}, object, 2, out))
		search_object((struct heap_reader){reader, prefix, 8}, object, 2, out);
}

/* A thread is identified by its stack, since the JVM may have another PID namespace. */
static void run_task(struct remote_task *base, struct remote_reader *remote)
{
	struct name_task *task = container_of(base, struct name_task, task);
	struct vm_reader list_reader = {remote, &task->layout};
	uint64_t list = vm_read_field(&list_reader, 0, VM_THREADS);
	uint64_t count = vm_read_field(&list_reader, list, THREADS_COUNT);
	uint64_t array = vm_read_field(&list_reader, list, THREADS_DATA);

	count = MIN(count, MAX_THREADS);

	scoped(memory) uint64_t *threads = alloc_zeroed(count + 1, sizeof(*threads));

	vm_read_bytes(&list_reader, array, count * sizeof(*threads), threads);
	for (size_t i = 0; i < count && !list_reader.failed; i++) {
		struct vm_reader reader = list_reader;
		uint64_t top = vm_read_field(&reader, threads[i], THREAD_STACK_BASE);
		uint64_t size = vm_read_field(&reader, threads[i], THREAD_STACK_SIZE);

		vector_for_each(request, &task->requests)
			if (top - request->sp < size && !request->name.size)
				read_thread_name(reader, threads[i], request->key.comm,
						 &request->name);
	}
}

static void destroy_task(struct name_task *task)
{
	if (!task)
		return;
	vector_for_each(request, &task->requests)
		buffer_release(&request->name);
	vector_deinit(&task->requests);
	free(task);
}

static void destroy_storage(struct code_owner *owner, struct naming *naming)
{
	struct name_storage *storage = container_of(owner, struct name_storage, owner);

	intern_table_release(&storage->strings);
	free(storage);
}

static void clear_names(struct thread_names *names)
{
	struct runtime_host *host = names->process->host;

	if (names->storage)
		host->retire(host, &TAKE(names->storage)->owner);
	intern_table_release(&names->keys);
	vector_deinit(&names->entries);
}

static void submit_next_task(struct thread_names *names)
{
	names->is_reading = names->next_task;
	if (names->next_task)
		remote_memory_submit(names->process->memory, &TAKE(names->next_task)->task);
}

static void store_name(struct thread_names *names, struct name_request *request)
{
	struct thread_entry *entry = vector_get_or_extend(
		&names->entries, intern_add(&names->keys, &request->key, sizeof(request->key)));

	entry->was_read = true;
	if (!request->name.size)
		return;
	if (!names->storage) {
		names->storage = NEW(struct name_storage);
		names->storage->owner.destroy = destroy_storage;
	}

	struct intern_table *strings = &names->storage->strings;

	entry->name = intern_get_key(strings,
				     intern_add(strings, request->name.data, request->name.size));
}

static void complete_task(struct remote_task *base, bool is_cancelled)
{
	struct name_task *task = container_of(base, struct name_task, task);
	struct thread_names *names = task->names;

	if (!is_cancelled) {
		if (intern_get_memory(&names->keys) > MAX_TABLES_SIZE ||
		    (names->storage &&
		     intern_get_memory(&names->storage->strings) > MAX_TABLES_SIZE))
			clear_names(names);
		vector_for_each(request, &task->requests)
			store_name(names, request);
		submit_next_task(names);
	}
	destroy_task(task);
}

struct thread_names *thread_names_create(struct runtime_process *process,
					 const struct hotspot_vm *vm)
{
	return alloc_copy(&(struct thread_names){process, vm}, sizeof(struct thread_names));
}

void thread_names_destroy(struct thread_names *names)
{
	if (!names)
		return;
	clear_names(names);
	destroy_task(names->next_task);
	free(names);
}

static struct thread_key get_key(const struct sample_header *head)
{
	struct thread_key key = {head->tid};

	memcpy(key.comm, head->comm, COMM_SIZE - 1);
	return key;
}

bool thread_names_request(struct thread_names *names, const struct sample_header *head, uint64_t sp)
{
	struct thread_key key = get_key(head);
	struct thread_entry *entry =
		vector_get_or_extend(&names->entries, intern_add(&names->keys, &key, sizeof(key)));

	if (entry->requested_ns && head->header.time_ns < entry->requested_ns + REFRESH_INTERVAL_NS)
		return entry->was_read;
	entry->requested_ns = head->header.time_ns;
	if (!names->next_task) {
		names->next_task = NEW(struct name_task);
		*names->next_task =
			(struct name_task){.task = {.run = run_task, .complete = complete_task},
					   .names = names,
					   .layout = names->vm->layout};
	}
	vector_push(&names->next_task->requests, (struct name_request){key, sp});
	if (!names->is_reading)
		submit_next_task(names);
	return entry->was_read;
}

const char *thread_names_find(const struct thread_names *names, const struct sample_header *head)
{
	struct thread_key key = get_key(head);
	uint32_t id = intern_find(&names->keys, &key, sizeof(key));

	return id ? names->entries.items[id].name : nullptr;
}
