/* Sends the record source the process settings derived from unwinding. For the drain thread. */
#pragma once

#include "pipeline/process_state.h"
#include "pipeline/record_source.h"

/*
 * Stores state->settings in `source` if they have changed, or if `record` shows that the source has
 * evicted them. Returns true if it stored them.
 */
bool settings_sync_process(struct record_source *source, struct process_state *state,
			   const struct sample_record *record);
/* Whether the process has fibers or generated code, which change without a side-band record. */
bool settings_need_regular_polls(const struct process_settings *settings);
