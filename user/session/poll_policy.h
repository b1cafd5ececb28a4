/*
 * Chooses when to poll the live source. Each poll starts with cold CPU caches, which costs as much
 * as fifty samples, so polls are skipped while the targets are in a steady state.
 */
#pragma once

#include "pipeline/dispatcher.h"

struct poll_policy {
	uint64_t interval_ns; /* until the next poll */
	uint64_t max_interval_ns;
	uint64_t last_poll_ns;
	uint64_t new_program_ns; /* the last poll with a new program, or else the first poll */
	uint64_t new_runtime_ns; /* the last poll with batch_summary.needs_regular_polls, or 0 */
	/* Since then every batch had samples, and none changed settings or deferred a sample. */
	uint64_t steady_since_ns;
	bool needs_regular_polls;
};

/* `frequency` is in samples per second. */
struct poll_policy poll_policy_create(uint64_t frequency);
/* Accounts for a batch that ended at `watermark_ns`. */
void poll_policy_update(struct poll_policy *policy, const struct batch_summary *batch,
			uint64_t watermark_ns);
/* Whether a poll at `now_ns` may be skipped, provided that only samples are pending. */
bool poll_policy_can_skip(const struct poll_policy *policy, uint64_t now_ns);
