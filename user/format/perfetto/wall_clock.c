#include "format/perfetto/wall_clock.h"

#include "base/clock.h"
#include "profile/threads.h"

void wall_clock_set_measures(const struct sample *sample, struct wall_clock_measures *storage,
			     Perfetto__StackSample *out)
{
	size_t count = sample->wait == WAIT_NONE ? 1 : 2;
	uint8_t *end = storage->weights;

	storage->iids[0] = FIRST_WAIT_KIND_MEASURE + sample->wait;
	storage->iids[1] = OFF_CPU_MEASURE;
	for (size_t i = 0; i < count; i++)
		end = varint_put(end, sample->weight);
	out->has_follower_descriptor_iids = out->has_follower_weights = true;
	out->follower_descriptor_iids = make_bytes(storage->iids, count);
	out->follower_weights = make_bytes(storage->weights, end - storage->weights);
}

void wall_clock_write_cpu_sample(struct table_writer *main, struct stack_writer *stacks,
				 uint64_t *time_us, const struct sample *sample)
{
	struct task_key key = thread_get_task_key(main->profile, sample->thread);
	Perfetto__TaskContext task = PERFETTO(task_context, .pid = key.pid, .tid = key.tid);
	Perfetto__StackSample stored =
		PERFETTO(stack_sample, .task_context = &task,
			 .callstack_iid = stack_writer_add(stacks, main, sample->stack),
			 .primary_weight = sample->weight);
	uint64_t delta_us = sample->time_ns / NS_PER_US - *time_us;
	struct wall_clock_measures measures;

	*time_us += delta_us;
	wall_clock_set_measures(sample, &measures, &stored);
	table_writer_send(main,
			  PACKET(WHEN(true, timestamp, delta_us), WHEN(true, is_duplicate, true),
				 WHEN(true, sequence_flags, PERFETTO__SEQUENCE_FLAG__NEEDS_STATE),
				 DATA(STACK_SAMPLE, stack_sample, &stored)));
}
