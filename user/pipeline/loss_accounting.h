/* Counts the samples that leave no queue entry, and reports them as EVENT_LOSS. Drain thread. */
#pragma once

#include "pipeline/queue.h"
#include "pipeline/record_source.h"

/* Zero-initialized. */
struct loss_accounting {
	struct loss_count rejected_by_queue[WAIT_KIND_COUNT]; /* since the last report */
	VECTOR(struct loss_count) reported_totals;	      /* of the source, two for each CPU */
};

void loss_accounting_deinit(struct loss_accounting *accounting);

/* Counts `sample`, for which the queue had no capacity. */
void loss_accounting_add_rejected(struct loss_accounting *accounting, const struct sample *sample);
/* Pushes an event to `queue` for each count that has increased since the last call. */
void loss_accounting_report(struct loss_accounting *accounting, struct record_source *source,
			    struct queue *queue);
