/* The container of perf.data, in file or pipe mode: its header, and its records in stored order. */
#pragma once

#include <zstd.h>

#include "encoding/input_stream.h"
#include "source/perf_data/header.h"

#define PERF_MAGIC "PERFILE2"
#define PERF_BIG_ENDIAN_MAGIC "2ELIFREP"

/* perf's own record types, and a kernel type that older system headers lack. */
enum perf_record_type {
	PERF_DEFERRED_CALL_CHAIN = 22,
	PERF_EVENT_ATTRIBUTES = 64,
	PERF_TRACING_DATA = 66,
	PERF_BUILD_ID = 67,
	PERF_FINISHED_ROUND = 68,
	PERF_AUX_TRACE = 71,
	PERF_FEATURE = 80,
	PERF_COMPRESSED = 81,
	PERF_COMPRESSED_WITH_SIZE = 83,
};

struct perf_record {
	uint32_t type; /* 0 at the end of the file */
	uint16_t misc;
	struct reader body;
	uint64_t offset; /* in the file; of the compressed record, if it is inside one */
};

/* Zero-initialize. */
struct perf_file {
	struct input_stream *stream;
	struct perf_header header;
	uint64_t end_offset;  /* of the records; UINT64_MAX if they extend to the end of the file */
	uint64_t modified_ns; /* CLOCK_REALTIME; 0 unless it is a regular file */
	bool is_unfinished;   /* perf did not complete the file's header */

	ZSTD_DStream *decompressor;
	struct buffer compressed;
	size_t compressed_position;
	uint64_t compressed_offset;
	bool may_have_output; /* the decompressor has not been drained */
	struct buffer inflated;
	size_t inflated_position;
};

/* Borrows `stream`. Call perf_file_deinit() after a failure too. */
[[nodiscard]] struct error *perf_file_open(struct perf_file *file, struct input_stream *stream);
void perf_file_deinit(struct perf_file *file);
/*
 * Returns the next record of the kernel, or PERF_FINISHED_ROUND, valid until the next call. In pipe
 * mode, the records before it have been added to file->header.
 */
[[nodiscard]] struct error *perf_file_read_record(struct perf_file *file, struct perf_record *out);
