/*
 * Writes lines and inlines as ModuleSymbols. Perfetto accepts them only for an address that an
 * earlier sample used, so they are deferred to the next flush, and unused addresses are omitted.
 */
#pragma once

#include "format/perfetto/table_writer.h"

/* Zero-initialize, then set `tables` to the main sequence. */
struct symbol_writer {
	struct table_writer *tables;
	bool is_without_lines; /* as in the format's options */
	VECTOR(struct symbols) pending;
	VECTOR(bool) frame_is_seen;
	VECTOR(frame_id) newly_used; /* not yet in `in_use` */
	/* Hashes of the addresses in use. They outlast a clear, since lines may come after it. */
	struct id_map in_use, in_use_before;
};

/* Records that a sample uses frame `id`. */
void symbol_writer_use_frame(struct symbol_writer *writer, frame_id id);
void symbol_writer_add(struct symbol_writer *writer, const struct symbols *symbols);
/* No sample so far may be later than time_ns. */
void symbol_writer_flush(struct symbol_writer *writer, uint64_t time_ns);
/* Call symbol_writer_flush() first. */
void symbol_writer_clear(struct symbol_writer *writer);
void symbol_writer_deinit(struct symbol_writer *writer);
