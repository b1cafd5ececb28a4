/* The labels that pprof and OpenTelemetry attach to an aggregate_row. */
#pragma once

#include "format/batch.h"
#include "format/dictionary.h"
#include "format/fragment.h"
#include "profile/threads.h"

enum label_dialect { DIALECT_PPROF, DIALECT_OPENTELEMETRY };

/* Hashed as bytes. */
struct row_label {
	text_id key;
	text_id text; /* 0 if the value is the number */
	text_id unit; /* of number; may be 0 */
	uint32_t padding;
	int64_t number;
};

/*
 * No key appears twice: a recording's label replaces a sample's, which replaces a built-in one.
 * Zero-initialize, then set `batch`, `dictionary` and `dialect`.
 */
struct labels {
	const struct batch *batch;
	struct dictionary *dictionary;
	enum label_dialect dialect;
	VECTOR(struct row_label) list;
	struct intern_table tasks;
	struct fragment_cache fragment_of_task;
};

/* Adds the user's labels, the host name and the labels derived from `cgroup`. */
void labels_add_origin(struct labels *labels, string_id cgroup);

/* Appends labels->list to a sample's message in `out`. May extend the list first. */
typedef void label_encoder(struct labels *labels, thread_id thread, struct buffer *out);

/*
 * Returns the encoded labels of `key`, cached for all rows that differ only in their stack. Valid
 * until the next call.
 */
struct fragment labels_encode_row(struct labels *labels, struct aggregate_key key,
				  label_encoder *encode);
void labels_release(struct labels *labels);
