#include "runtime/hotspot/read_batch.h"

#include <pthread.h>

#include "base/clock.h"

/* Bounds the time for which a batch can occupy the worker. */
constexpr size_t MAX_BATCH_READ_SIZE = 256 << 20;

struct batch_reader {
	struct remote_memory *memory;
	void (*store)(void *context, struct read_batch *batch);
	void *context;
	size_t reference_count;
	uint64_t batch_count;
	pthread_mutex_t lock; /* of open_batch and its requests */
	struct read_batch *open_batch;

	/* The rest belongs to the running batch. A process has only one job at a time. */
	struct hotspot_vm vm;
	struct method_table methods;
};

struct batch_reader *batch_reader_create(struct remote_memory *memory, const struct hotspot_vm *vm,
					 void (*store)(void *context, struct read_batch *batch),
					 void *context)
{
	struct batch_reader *reader = NEW(struct batch_reader);

	*reader = (struct batch_reader){.memory = memory,
					.store = store,
					.context = context,
					.reference_count = 1,
					.lock = PTHREAD_MUTEX_INITIALIZER,
					.vm = *vm};
	return reader;
}

void batch_reader_drop(struct batch_reader *reader)
{
	if (--reader->reference_count)
		return;
	method_table_deinit(&reader->methods);
	free(reader);
}

static void close_batch(struct read_batch *batch)
{
	struct batch_reader *reader = batch->reader;

	pthread_mutex_lock(&reader->lock);
	if (reader->open_batch == batch)
		reader->open_batch = nullptr;
	pthread_mutex_unlock(&reader->lock);
}

/* `previous` is the blob that the batch read last, or nullptr. */
static void read_blob(struct batch_reader *reader, struct remote_reader *remote,
		      struct read_request *request, const struct code_blob *previous)
{
	if (request->identity &&
	    request->identity == code_blob_read_identity(&reader->vm, remote, request->blob_start,
							 request->is_nmethod))
		return;

	const struct code_blob *blob = previous;

	if (!blob || request->address >= blob->end)
		blob = request->blob =
			code_blob_read(&reader->vm, remote, &reader->methods, request->address);
	request->blob_start = blob ? blob->start : 0;
	request->identity = blob ? blob->identity : 0;
}

static void read_counters(struct read_batch *batch, struct remote_reader *remote)
{
	const struct hotspot_vm *vm = &batch->reader->vm;
	struct vm_reader reader = {remote, &vm->layout};

	batch->epoch = hotspot_vm_read_epoch(vm, &reader);
	batch->may_have_freed_code = hotspot_vm_may_have_freed_code(vm, &reader);
	vm_read_field(&reader, 0, VM_CODE_START);
	batch->has_failed = reader.failed;
}

static int compare_requests(const void *left_pointer, const void *right_pointer)
{
	const struct read_request *left = left_pointer, *right = right_pointer;

	return COMPARE(left->address, right->address);
}

static void run_batch(struct remote_task *task, struct remote_reader *remote)
{
	struct read_batch *batch = container_of(task, struct read_batch, task);
	struct batch_reader *reader = batch->reader;
	const struct code_blob *previous = nullptr;

	close_batch(batch);
	batch->start_ns = clock_get_time_ns();
	reader->methods.batch_number = batch->number;
	vector_sort(&batch->requests, compare_requests);
	vector_for_each(request, &batch->requests) {
		if (remote->bytes_read > MAX_BATCH_READ_SIZE)
			request->identity = 0;
		else if (request->is_method)
			request->method = method_table_read(&reader->methods, &reader->vm, remote,
							    request->address);
		else
			read_blob(reader, remote, request, previous);
		previous = request->blob ?: previous;
	}
	read_counters(batch, remote);
	batch->end_ns = clock_get_time_ns();
	method_table_trim(&reader->methods);
}

static void complete_batch(struct remote_task *task, bool is_cancelled)
{
	struct read_batch *batch = container_of(task, struct read_batch, task);

	if (!is_cancelled)
		batch->reader->store(batch->reader->context, batch);
	vector_for_each(request, &batch->requests) {
		code_blob_destroy(request->blob);
		java_method_drop(request->method);
	}
	vector_deinit(&batch->requests);
	batch_reader_drop(batch->reader);
	free(batch);
}

uint64_t batch_reader_add(struct batch_reader *reader, struct read_request request)
{
	pthread_mutex_lock(&reader->lock);
	if (!reader->open_batch) {
		reader->open_batch = NEW(struct read_batch);
		*reader->open_batch = (struct read_batch){
			.task = {.run = run_batch, .complete = complete_batch},
			.reader = reader,
			.number = ++reader->batch_count,
		};
		reader->reference_count++;
		remote_memory_submit(reader->memory, &reader->open_batch->task);
	}
	vector_push(&reader->open_batch->requests, request);
	pthread_mutex_unlock(&reader->lock);
	return reader->batch_count;
}
