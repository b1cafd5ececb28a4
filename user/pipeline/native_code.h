/*
 * The code_owner of one mapped file. The drain thread creates it when a stack first passes through
 * the file, and an I/O worker loads it. It is retired through the queue, and freed on a worker.
 */
#pragma once

#include "pipeline/native_namer.h"
#include "pipeline/queue.h"
#include "process/code_pages.h"

/* Shared by all files. Constant once the output thread has started. */
struct native_context {
	struct io_worker_pool *io_worker_pool;
	struct queue *queue;
	struct debug_search debug_search;
	bool names_locks;
	struct native_name_cache *name_cache; /* only the output thread may dereference it */
};

struct native_code {
	struct code_owner owner;
	const struct native_context *context;
	struct native_file file;   /* an I/O worker's while is_loading; then immutable */
	struct native_namer namer; /* the output thread's */
	/* The drain thread's, until retirement: */
	bool is_loading;
	struct job job;
	struct code_pages pages;
	struct binary *binary;
	/* From `file`, when it has been loaded: */
	const struct cfi_table *cfi;
	void *const *runtime_binaries;
	bool has_runtime;
};

/* These are for the drain thread. */

/* `binary` must have finished opening. The first call starts loading it. */
struct native_code *native_code_get_or_create(const struct native_context *context,
					      struct binary *binary);
/* Returns the process address minus the ELF address in `mapping`. `code` must not be loading. */
uint64_t native_code_get_bias(const struct native_code *code, const struct mapping *mapping);
/* The retire callback for binary_set_create(). */
void native_code_retire(struct binary *binary);
