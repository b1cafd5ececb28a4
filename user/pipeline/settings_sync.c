#include "pipeline/settings_sync.h"

bool settings_sync_process(struct record_source *source, struct process_state *state,
			   const struct sample_record *record)
{
	const struct sample_header *head = &record->head;
	bool were_evicted = state->settings_stored_ns &&
			    head->header.time_ns > state->settings_stored_ns &&
			    !(head->flags & (SAMPLE_HAD_SETTINGS | SAMPLE_EXITING));

	if (!source->store_process_settings)
		return false;
	state->settings.exec_id = state->settings_in_kernel.exec_id = record->exec_id;
	if (!were_evicted &&
	    memcmp(&state->settings, &state->settings_in_kernel, sizeof(state->settings)) == 0)
		return false;
	state->settings.revision++;
	state->settings_in_kernel = state->settings;
	state->settings_stored_ns =
		source->store_process_settings(source, head->header.pid, &state->settings);
	return true;
}

bool settings_need_regular_polls(const struct process_settings *settings)
{
	return settings->unknown_stack_size || settings->copies_leaf_code ||
	       settings->has_linked_stacks || settings->ruby.layout.control_frame_size;
}
