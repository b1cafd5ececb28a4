/*
 * Samples that cannot be completed yet. For the drain thread.
 *
 * The drain thread never blocks. A sample that needs a file, a /proc snapshot or an exec record is
 * copied here with references to its process and address space, and is retried later. Other samples
 * overtake it, except in two cases where a process's samples depend on earlier ones: the segments
 * of a long wait take their stack from the first segment, and a runtime's data is relative to its
 * previous sample. Such samples get a sequence number, and are completed in that order.
 *
 * A sample is completed with whatever is available after DEFERRAL_TIMEOUT_NS, or when the copies
 * exceed MAX_DEFERRED_SIZE bytes. None is dropped.
 */
#pragma once

#include "base/clock.h"
#include "pipeline/pending_sample.h"
#include "pipeline/stack_builder.h"

constexpr uint64_t DEFERRAL_TIMEOUT_NS = 3 * NS_PER_SECOND;
constexpr size_t MAX_DEFERRED_SIZE = 64 << 20;
constexpr size_t SEQUENCE_SLOT_COUNT = 4096;

struct deferred_sample;

/* Zero-initialize, then set `complete`. */
struct deferred_samples {
	/* Returns COMPLETED if it has queued `sample`, as it must with `must_finish`. */
	enum progress (*complete)(struct deferred_samples *deferred,
				  const struct pending_sample *sample, bool must_finish);

	struct deferred_sample *list; /* oldest first */
	size_t total_size;
	/* Indexed by pid, since a thread and its waits outlast a live_process at exec or a gap. */
	struct sequence_state {
		uint64_t last_assigned;
		uint64_t last_released;
	} sequences[SEQUENCE_SLOT_COUNT];
};

/* Completes `sample`, or copies it with a timeout from `now_ns`. Returns true if it was copied. */
bool deferred_samples_complete_or_defer(struct deferred_samples *deferred,
					const struct pending_sample *sample, uint64_t now_ns);
/* Completes the samples that have timed out at `now_ns`. With `retry_all`, tries the others too. */
void deferred_samples_retry(struct deferred_samples *deferred, uint64_t now_ns, bool retry_all);
/* Completes every sample with whatever is available. */
void deferred_samples_flush(struct deferred_samples *deferred);

/* Returns the sample that was deferred first, or nullptr if there is none. */
const struct pending_sample *deferred_samples_get_oldest(const struct deferred_samples *deferred);
/* Returns the least pending_sample_get_time(), or UINT64_MAX if there is no sample. */
uint64_t deferred_samples_get_min_time(const struct deferred_samples *deferred);
