#include "format/values.h"

#define SAMPLE_COUNT_NAME "samples"

struct value_columns batch_get_value_columns(const struct batch *batch)
{
	const struct recording *recording = batch->sample_aggregator.recording;
	const struct sample_types *types = &recording->types;
	struct measure event = recording_get_event_measure(recording);
	struct value_columns columns = {};

	if (event.types && sample_types_find(types, SAMPLE_COUNT_NAME) < 0)
		columns.items[columns.count++] =
			(struct value_column){SAMPLE_COUNT_NAME, COUNT_UNIT, event, true};
	columns.period_index = columns.count;
	for (unsigned i = 0; i < types->count; i++)
		columns.items[columns.count++] = (struct value_column){
			types->items[i].name, types->items[i].unit, measure_from_type(i)};
	columns.default_index = columns.period_index;
	while (columns.default_index < columns.count &&
	       columns.items[columns.default_index].measure.types != batch->measure.types)
		columns.default_index++;
	if (columns.default_index == columns.count)
		columns.items[columns.count++] = (struct value_column){
			measure_get_name(recording, batch->measure),
			measure_get_unit_name(recording, batch->measure), batch->measure};
	return columns;
}
