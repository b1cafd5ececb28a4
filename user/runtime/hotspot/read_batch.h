/* Reads blobs and methods on an I/O worker, in as few round trips as possible. */
#pragma once

#include "runtime/hotspot/code_blob.h"

struct read_request {
	uint64_t address;
	bool is_method;
	bool is_nmethod;
	/* Of the blob at `address`, or 0: the known one in the request, the actual one after it. */
	uint64_t blob_start;
	uint64_t identity;
	/* The results, which the callback may take. A blob that was known is not read again. */
	struct code_blob *blob;
	struct java_method *method;
};

struct read_batch {
	struct remote_task task;
	struct batch_reader *reader;
	uint64_t number; /* from 1; batches complete in order */
	VECTOR(struct read_request) requests;
	uint64_t start_ns; /* before the first read */
	uint64_t end_ns;
	/* These three are as of end_ns. */
	uint64_t epoch;
	bool may_have_freed_code;
	bool has_failed; /* the process's memory could not be read */
};

/* These are for the drain thread, on which `store` is called with each completed batch. */
struct batch_reader *batch_reader_create(struct remote_memory *memory, const struct hotspot_vm *vm,
					 void (*store)(void *context, struct read_batch *batch),
					 void *context);
/* The reader is freed once its batches have been cancelled. */
void batch_reader_drop(struct batch_reader *reader);
/* Adds `request` to the batch that has not started yet. Returns that batch's number. */
uint64_t batch_reader_add(struct batch_reader *reader, struct read_request request);
