/* Converts a completed sample to a queue entry. For the drain thread. */
#pragma once

#include "pipeline/loss_accounting.h"
#include "pipeline/pending_sample.h"
#include "runtime/runtime.h"

/*
 * Pushes `sample` to `queue`, or counts it in `losses` if the queue is full. `user_frames` and
 * `status` are ignored for a sample without a stack.
 */
void sample_entry_push(struct queue *queue, struct loss_accounting *losses,
		       const struct pending_sample *sample, const unwound_frames *user_frames,
		       enum stack_status status);
