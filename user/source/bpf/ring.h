/* A BPF ring buffer, read in place. libbpf's reader cannot stop at a record, so this is our own. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "abi/record.h"
#include "base/error.h"

struct ring {
	size_t size;
	uint64_t *consumed;
	const uint64_t *produced;
	const uint8_t *data;
	/* After ring_peek(): */
	uint32_t record_size;
	bool is_blocked; /* the next record is still being written */
};

/* Borrows fd for the call. */
[[nodiscard]] struct error *ring_init(struct ring *ring, int fd, size_t size);
void ring_deinit(struct ring *ring);
/* Returns the oldest record, or nullptr. Valid until ring_consume(). */
const struct record_header *ring_peek(struct ring *ring);
void ring_consume(struct ring *ring);
