#include "analysis/latencies.h"

static struct function_latency *get_function(struct latencies *latencies, string_id name)
{
	vector_for_each(function, &latencies->functions)
		if (function->name == name)
			return function;
	vector_push(&latencies->functions, (struct function_latency){.name = name});
	return &latencies->functions.items[latencies->functions.count - 1];
}

static void add_call(struct latencies *latencies, const struct timed_call *call)
{
	struct function_latency *function = get_function(latencies, call->name);
	int64_t offset_ns = (int64_t)(call->start_ns - latencies->origin_ns);

	function->outcome_counts[call->outcome] += call->count;
	function->total_ns += call->duration_ns;
	if (timed_call_has_duration(call))
		vector_push(&function->calls,
			    (struct call_time){call->duration_ns, MAX(offset_ns, 0), call->thread});
}

static int compare_calls(const void *left_pointer, const void *right_pointer)
{
	const struct call_time *left = left_pointer;
	const struct call_time *right = right_pointer;

	return COMPARE(left->duration_ns, right->duration_ns) ?:
		       COMPARE(right->offset_ns, left->offset_ns);
}

struct error *latencies_accept(struct sink *sink, const struct event *event)
{
	struct latencies *latencies = container_of(sink, struct latencies, sink);

	if (event->kind == EVENT_CALL) {
		add_call(latencies, &event->call);
	} else if (event->kind == EVENT_BEGIN) {
		const struct recording *input = event->begin;

		if (!latencies->first_start_realtime_ns)
			latencies->first_start_realtime_ns = input->start_realtime_ns;
		latencies->origin_ns = input->start_ns - (input->start_realtime_ns -
							  latencies->first_start_realtime_ns);
	} else if (event->kind == EVENT_FINISH) {
		vector_for_each(function, &latencies->functions)
			vector_sort(&function->calls, compare_calls);
	}
	return nullptr;
}

void latencies_release(struct latencies *latencies)
{
	vector_for_each(function, &latencies->functions)
		vector_deinit(&function->calls);
	vector_deinit(&latencies->functions);
}

uint64_t function_latency_get_percentile(const struct function_latency *function,
					 unsigned per_mille)
{
	size_t rank = (function->calls.count * per_mille + 999) / 1000;

	return function->calls.items[MAX(rank, 1) - 1].duration_ns;
}
