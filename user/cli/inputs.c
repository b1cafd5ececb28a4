#include "cli/inputs.h"

#include "analysis/catalog_reader.h"
#include "analysis/slow_calls.h"
#include "base/log.h"
#include "cli/command.h"

static struct error *list_traces(const path_list *paths, struct catalog *catalog)
{
	vector_for_each(path, paths)
		TRY(catalog_add(catalog, *path));
	if (paths->count)
		return nullptr;
	if (access(DEFAULT_TRACE_PATH, F_OK))
		return error_create(ENOENT,
				    "there is no " DEFAULT_TRACE_PATH
				    " here; name a trace, or make one with 'unspool record'");
	return catalog_add(catalog, DEFAULT_TRACE_PATH);
}

static struct sink *get_first_filter(const struct inputs *inputs)
{
	return inputs->slow_call_filter ?: inputs->filter;
}

static struct error *tee_event(struct sink *sink, const struct event *event)
{
	struct inputs *inputs = container_of(sink, struct inputs, tee);

	TRY(sink_send(inputs->unfiltered, event));
	return sink_send(get_first_filter(inputs), event);
}

struct error *inputs_read(struct inputs *inputs, const path_list *paths,
			  const struct selection *selection, struct profile *profile,
			  struct sink *sink)
{
	scoped(catalog) struct catalog catalog = {.options = selection->input};
	struct period recorded;

	TRY(list_traces(paths, &catalog));
	TRY(catalog_select(&catalog, selection->from, selection->to, &recorded));
	inputs->recording_start_ns = recorded.from_ns;
	inputs->frame_filter = frame_filter_create(selection->frames, profile, sink);
	inputs->filter =
		filter_create(&selection->rules, profile, inputs->frame_filter, &inputs->counts);
	if (selection->slower_than_ns)
		inputs->slow_call_filter = slow_calls_create_filter(selection->slower_than_ns,
								    profile, inputs->filter);
	inputs->tee.accept = tee_event;
	inputs->window = window_create(selection->from, selection->to, recorded,
				       inputs->unfiltered ? &inputs->tee : get_first_filter(inputs),
				       &inputs->coverage);
	return catalog_read(&catalog, profile, inputs->window);
}

struct error *inputs_finish(struct inputs *inputs)
{
	TRY(sink_signal(inputs->window, EVENT_FINISH));
	if (inputs->counts.offered && !inputs->counts.passed)
		log_message("warning: no sample passes the filters; 'unspool report --by "
			    "process|thread|phase|activity' shows what there is");
	return nullptr;
}

void inputs_release(struct inputs *inputs)
{
	sink_destroy(inputs->window);
	sink_destroy(inputs->slow_call_filter);
	sink_destroy(inputs->filter);
	sink_destroy(inputs->frame_filter);
}

static struct error *aggregated_inputs_accept(struct sink *sink, const struct event *event)
{
	struct aggregated_inputs *inputs = container_of(sink, struct aggregated_inputs, sink);

	if (inputs->observer)
		TRY(sink_send(inputs->observer, event));
	return sample_aggregator_accept(&inputs->sample_aggregator, event);
}

struct error *aggregated_inputs_read(struct aggregated_inputs *aggregated_inputs,
				     const path_list *paths, const struct selection *selection)
{
	aggregated_inputs->sink.accept = aggregated_inputs_accept;
	aggregated_inputs->heap_measures = heap_measures_create(&(struct heap_measures_options){
		.profile = aggregated_inputs->sample_aggregator.profile,
		.next = &aggregated_inputs->sink,
		.excludes_exited = selection->to.kind != TIME_SPEC_NONE,
		.statistics = &aggregated_inputs->heap,
	});
	return inputs_read(&aggregated_inputs->inputs, paths, selection,
			   aggregated_inputs->sample_aggregator.profile,
			   aggregated_inputs->heap_measures);
}

struct error *aggregated_inputs_finish(struct aggregated_inputs *aggregated_inputs,
				       const struct selection *selection, struct summary *out)
{
	TRY(inputs_finish(&aggregated_inputs->inputs));
	*out = (struct summary){
		.sample_aggregator = &aggregated_inputs->sample_aggregator,
		.recording_start_ns =
			aggregated_inputs->inputs.recording_start_ns ?:
				aggregated_inputs->sample_aggregator.recording->start_realtime_ns,
		.coverage = aggregated_inputs->inputs.coverage,
		.heap = &aggregated_inputs->heap,
		.unattributed_losses = aggregated_inputs->inputs.counts.unattributed_losses,
	};
	return recording_find_measure(aggregated_inputs->sample_aggregator.recording,
				      selection->measure_name, &out->measure);
}

void aggregated_inputs_release(struct aggregated_inputs *aggregated_inputs)
{
	inputs_release(&aggregated_inputs->inputs);
	sink_destroy(aggregated_inputs->heap_measures);
	heap_statistics_deinit(&aggregated_inputs->heap);
	sample_aggregator_deinit(&aggregated_inputs->sample_aggregator);
}
