/* Queues a sample of SAMPLE_TYPE_AWAIT for each task that was suspended during a thread's sample.
 */
#pragma once

#include "pipeline/pending_sample.h"
#include "pipeline/queue.h"

/* `thread_entry` is the last entry in `queue`, that of `sample` itself. This call invalidates it.
 */
void task_entries_push(struct queue *queue, const struct pending_sample *sample,
		       const struct queued_sample *thread_entry);
