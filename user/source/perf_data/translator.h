/*
 * Translates perf's records, in time order, to the pipeline's. perf reports threads where the
 * pipeline expects processes, and names a thread once where the pipeline expects it in each sample.
 */
#pragma once

#include "source/perf_data/kernel_symbols.h"
#include "source/perf_data/record_queue.h"
#include "source/perf_data/sample.h"

struct translated_record {
	struct record_header *record; /* owned */
	size_t size;
};

/* Zero-initialize, then set the first two members. */
struct perf_translator {
	const struct perf_header *header;
	struct kernel_symbols *kernel;
	VECTOR(struct translated_record) output; /* the caller frees and removes the records */

	struct intern_table task_ids;
	VECTOR(struct perf_task *) tasks; /* indexed by the id in task_ids */
	uint64_t time_ns;
};

void perf_translator_deinit(struct perf_translator *translator);
/* Whether perf_translator_add() uses records of that type. */
bool perf_translator_uses_type(uint32_t type);
/* Whether `body` is long enough for its type, and its name is terminated. */
bool perf_translator_is_valid(uint32_t type, struct reader body);
/* Takes ownership of record.data. */
void perf_translator_add(struct perf_translator *translator, struct queued_record record);
/* Call once the pipeline has had the output, from which it names freed code. */
void perf_translator_remove_freed_code(struct perf_translator *translator);
/* Outputs the samples whose deferred call chain never came. */
void perf_translator_finish(struct perf_translator *translator);
