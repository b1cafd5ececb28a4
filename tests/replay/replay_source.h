/* A record source that reads replay data. It needs no privilege. */
#pragma once

#include "pipeline/record_source.h"
#include "replay_data.h"

struct replay_source {
	/*
	 * Opens mapped files by their paths, and names no kernel address. A test may replace any
	 * member before pipeline_create().
	 */
	struct record_source source;
	struct buffer data;		       /* complete batches may be appended between polls */
	size_t offset;			       /* of the next entry */
	VECTOR(struct loss_count) loss_totals; /* two for each CPU */
};

void replay_source_init(struct replay_source *replay);
void replay_source_deinit(struct replay_source *replay);

static inline bool replay_source_has_batch(const struct replay_source *replay)
{
	return replay->offset < replay->data.size;
}

/* Opens the ELF file at `path`, for an implementation of process_access.open_file(). */
[[nodiscard]] struct error *replay_open_elf(const char *path, struct mapped_file *out);
