/*
 * Writes Perfetto's heap profile packets: running totals by process and stack, on the sequence of
 * alloc_space. They are only for Perfetto; the trace reader uses the samples and the changes.
 */
#pragma once

#include "format/perfetto/type_sequences.h"
#include "profile/live_blocks.h"

struct heap_site;

/* Zero-initialize, then set `sequences`, `clocks` and `blocks.profile`. */
struct heap_writer {
	struct type_sequences *sequences;
	const struct file_clocks *clocks;
	struct live_blocks blocks;
	uint64_t session_id;
	uint8_t sample_type;
	uint64_t dumped_until_ns;
	uint64_t latest_ns;
	/* In the current segment: */
	struct intern_table site_keys;
	VECTOR(struct heap_site) sites; /* by id in site_keys */
	VECTOR(uint32_t) changed_site_ids;
	uint64_t packet_count;
};

void heap_writer_begin(struct heap_writer *writer, const struct recording *recording);
void heap_writer_add_block(struct heap_writer *writer, const struct sample *block);
void heap_writer_add_change(struct heap_writer *writer, const struct heap_change *change);
/* Writes the last totals. Call it before the segment's last batch ends. */
void heap_writer_end_segment(struct heap_writer *writer);
void heap_writer_deinit(struct heap_writer *writer);
