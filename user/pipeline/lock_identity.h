/* Identifies the futex that a thread waits for. */
#pragma once

#include "base/buffer.h"
#include "pipeline/pending_sample.h"

struct lock_identity {
	uint64_t address;   /* 0 if the wait is not for a futex */
	const char *symbol; /* mangled; nullptr if none. Valid until its file is retired. */
	uint64_t offset;    /* in the symbol; 0 if that is too small to hold two locks */
};

/* For the drain thread. */
struct lock_identity lock_identity_find(const struct pending_sample *sample);
/* Replaces the content of `out` with "name", "name+0x40" or the address. */
void lock_identity_format(const struct lock_identity *lock, struct buffer *out);
