/*
 * Sequences of StackSamples, one for each sample type whose weights Perfetto must add up. Perfetto
 * keeps one source and unit for each sequence, and a PerfSample can carry a weight only as a
 * counter value, which its UI plots as a running total. So the main sequence holds only waits, and
 * CPU time at the rate of the file's first recording, where counting samples gives true shares.
 */
#pragma once

#include "format/perfetto/header_writer.h"
#include "format/perfetto/stack_writer.h"

struct type_sequence {
	struct table_writer tables; /* its sequence_id is 0 until the type is used in the segment */
	struct stack_writer stacks;
	uint64_t time_us; /* the delta clock */
};

/* Zero-initialize, then set the first two members. symbols->tables is the main sequence. */
struct type_sequences {
	struct symbol_writer *symbols;
	uint32_t first_sequence_id;

	const struct recording *recording;
	struct measure main_types; /* those that have no sequence of their own */
	bool has_main_period;
	uint64_t main_period;
	struct intern_table descriptions; /* a sequence id keeps its meaning throughout a file */
	struct type_sequence items[MAX_SAMPLE_TYPES];
	struct type_sequence *last_used;
};

/* Borrows recording until the next call. */
void type_sequences_begin(struct type_sequences *sequences, const struct recording *recording);
/* Starts the sequence if it is new in the segment. Returns nullptr for a type of the main one. */
struct type_sequence *type_sequences_get(struct type_sequences *sequences, unsigned type,
					 const struct file_clocks *clocks);
/* Call it before the held packets are written. */
void type_sequences_define_stacks(struct type_sequences *sequences);
/* Ends the segment. */
void type_sequences_clear(struct type_sequences *sequences);
void type_sequences_deinit(struct type_sequences *sequences);

static inline bool type_sequences_are_full(const struct type_sequences *sequences)
{
	return sequences->last_used && stack_writer_is_full(&sequences->last_used->stacks);
}
