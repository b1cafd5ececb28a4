#include "format/perfetto/type_sequences.h"

#include <inttypes.h>

void type_sequences_begin(struct type_sequences *sequences, const struct recording *recording)
{
	sequences->recording = recording;
	sequences->main_types = recording_get_off_cpu_measure(recording);
	if (!recording_has_cpu_time(recording))
		return;
	if (!sequences->has_main_period)
		sequences->main_period = recording->period;
	sequences->has_main_period = true;
	if (recording->period == sequences->main_period)
		sequences->main_types.types |= recording_get_event_measure(recording).types;
}

/*
 * Perfetto has a flame graph for each source. It takes samples for CPU samples if their unit is
 * "ns", "cycles" or "instructions".
 */
static void start_sequence(struct type_sequences *sequences, unsigned index,
			   const struct file_clocks *clocks)
{
	const struct recording *recording = sequences->recording;
	const struct sample_type *type = &recording->types.items[index];
	const struct table_writer *main = sequences->symbols->tables;
	struct type_sequence *sequence = &sequences->items[index];
	bool is_event = measure_has_type(recording_get_event_measure(recording), index);
	bool is_cpu_time = is_event && recording_has_cpu_time(recording);
	const char *unit = is_cpu_time ? "ns" : is_event ? type->name : type->unit;
	scoped(memory) char *source =
		is_cpu_time ? alloc_printf("cpu_every_%" PRIu64 "_ns", recording->period) :
			      alloc_string(is_event ? "linux.perf" : type->name);
	/* The flame graph shows no unit of its own. */
	scoped(memory) char *weight_name = sample_type_has_unit(type, COUNT_UNIT) ?
						   alloc_string(type->name) :
						   alloc_printf("%s (%s)", type->name, type->unit);
	scoped(memory) char *description = alloc_printf("%s\n%s", source, weight_name);
	bool was_holding = main->blocks->is_holding;

	sequence->tables.profile = main->profile;
	sequence->tables.blocks = main->blocks;
	sequence->tables.sequence_id =
		sequences->first_sequence_id +
		intern_add(&sequences->descriptions, description, strlen(description));
	sequence->stacks.symbols = sequences->symbols;
	sequence->time_us = clocks->boottime_us;
	/* It must precede the definitions of stacks, which precede the held packets. */
	main->blocks->is_holding = false;
	header_write_source(&sequence->tables, clocks, source, weight_name, unit);
	main->blocks->is_holding = was_holding;
}

struct type_sequence *type_sequences_get(struct type_sequences *sequences, unsigned type,
					 const struct file_clocks *clocks)
{
	if (measure_has_type(sequences->main_types, type))
		return nullptr;
	if (!sequences->items[type].tables.sequence_id)
		start_sequence(sequences, type, clocks);
	return sequences->last_used = &sequences->items[type];
}

void type_sequences_define_stacks(struct type_sequences *sequences)
{
	for (size_t i = 0; i < MAX_SAMPLE_TYPES; i++) {
		struct type_sequence *sequence = &sequences->items[i];

		if (!sequence->stacks.stacks.count)
			continue;
		stack_writer_define(&sequence->stacks, &sequence->tables);
		table_writer_send_definitions(&sequence->tables);
	}
}

void type_sequences_clear(struct type_sequences *sequences)
{
	for (size_t i = 0; i < MAX_SAMPLE_TYPES; i++) {
		table_writer_clear(&sequences->items[i].tables);
		sequences->items[i].tables.sequence_id = 0;
	}
}

void type_sequences_deinit(struct type_sequences *sequences)
{
	type_sequences_clear(sequences);
	for (size_t i = 0; i < MAX_SAMPLE_TYPES; i++)
		stack_writer_deinit(&sequences->items[i].stacks);
	intern_table_release(&sequences->descriptions);
}
