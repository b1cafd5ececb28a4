/* Chunks of an open binary's machine code, read on demand. For the drain thread. */
#pragma once

#include "process/binary.h"
#include "unwind/unwinder.h"

struct code_chunk;

/* A zero-initialized struct is empty. */
struct code_pages {
	VECTOR(struct code_chunk *) chunks;
	size_t next_victim;
};

/* Bytes outside the file's executable segments read as 0. */
enum lookup code_pages_read(struct code_pages *pages, struct binary *binary,
			    struct io_worker_pool *io_worker_pool, uint64_t address, size_t size,
			    uint8_t *out);
/* Callable from any thread, once the binary is unreferenced. */
void code_pages_deinit(struct code_pages *pages);
