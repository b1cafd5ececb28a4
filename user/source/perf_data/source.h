/* A perf.data file as a record source. */
#pragma once

#include "pipeline/record_source.h"
#include "source/perf_data/binaries.h"
#include "source/perf_data/translator.h"

struct perf_source {
	struct record_source source;
	struct recording recording;
	struct debug_search search; /* the caller's directories, then perf's build-id cache */
	struct perf_binaries binaries;
	struct kernel_symbols kernel;
	struct perf_file file;
	uint64_t ignored_sample_count; /* of unknown events, and of perf's --off-cpu */
	bool has_call_graphs;

	VECTOR(const char *) directories;
	char *cache_directory;
	enum perf_machine machine;
	struct record_queue queue;
	struct perf_translator translator;
	size_t output_index; /* of the next record in translator.output */
	bool is_file_read;
	struct intern_table counter_ids;
	VECTOR(uint64_t) counter_values;    /* the latest, indexed by the id in counter_ids */
	struct loss_count first_type_total; /* of the samples read so far */
	uint64_t reported_loss_count;	    /* by the kernel, as it happened */
	uint64_t final_loss_count;	    /* by perf, from the same counters when it finished */
};

/* Borrows both arguments. Reads as far as is needed to fill `recording`. */
[[nodiscard]] struct error *perf_source_create(struct input_stream *stream,
					       const struct debug_search *search,
					       struct perf_source **out);
void perf_source_destroy(struct perf_source *perf);
DEFINE_SCOPED(perf_source)

bool perf_source_has_batch(const struct perf_source *perf);
