#include "pipeline/loss_accounting.h"

void loss_accounting_deinit(struct loss_accounting *accounting)
{
	vector_deinit(&accounting->reported_totals);
}

void loss_accounting_add_rejected(struct loss_accounting *accounting, const struct sample *sample)
{
	accounting->rejected_by_queue[sample->wait].count++;
	accounting->rejected_by_queue[sample->wait].weight += sample->weight;
}

static void push_loss(struct queue *queue, struct loss loss)
{
	if (loss.count)
		queue_push_event(queue, (struct event){.kind = EVENT_LOSS, .loss = loss});
}

static struct loss take_source_loss(struct loss_accounting *accounting,
				    struct record_source *source, uint32_t cpu, bool is_wait)
{
	struct loss_count total = source->get_loss_total(source, cpu, is_wait);
	struct loss_count *reported =
		vector_get_or_extend(&accounting->reported_totals, 2 * cpu + is_wait);
	struct loss loss = {
		.time_ns = source->watermark_ns,
		.count = total.count - reported->count,
		.weight = total.weight - reported->weight,
		.cpu = cpu,
		.cause = LOSS_RING_FULL,
		.wait = is_wait ? WAIT_OTHER : WAIT_NONE,
	};

	/* The source may have added a sample's weight and not yet its count. */
	if (loss.count)
		*reported = total;
	return loss;
}

void loss_accounting_report(struct loss_accounting *accounting, struct record_source *source,
			    struct queue *queue)
{
	for (uint32_t cpu = 0; cpu < source->cpu_count; cpu++) {
		push_loss(queue, take_source_loss(accounting, source, cpu, false));
		push_loss(queue, take_source_loss(accounting, source, cpu, true));
	}
	for (int wait = 0; wait < WAIT_KIND_COUNT; wait++) {
		struct loss_count *rejected = &accounting->rejected_by_queue[wait];

		push_loss(queue, (struct loss){.time_ns = source->watermark_ns,
					       .count = rejected->count,
					       .weight = rejected->weight,
					       .cpu = CPU_UNKNOWN,
					       .cause = LOSS_QUEUE_FULL,
					       .wait = wait});
		*rejected = (struct loss_count){};
	}
}
