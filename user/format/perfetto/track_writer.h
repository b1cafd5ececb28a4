/* Writes the tracks beside the samples: processes, threads, slices and counters. */
#pragma once

#include "format/perfetto/table_writer.h"

struct process_tracks;

/* Zero-initialize, then set `tables` to the main sequence. */
struct track_writer {
	struct table_writer *tables;
	uint64_t start_ns; /* of the recording */

	struct intern_table uuids;		 /* of the tracks described so far */
	VECTOR(struct process_tracks) processes; /* by id in `uuids` */
	VECTOR(uint32_t) uuid_of_process;	 /* by the model's id */
	uint32_t described_measures;		 /* a bit each */
};

/* Must be called before the thread's first sample in a segment. */
void track_write_thread(struct track_writer *writer, thread_id id, uint64_t time_ns);
/* Returns the uuid of the track `name` under thread `id`, and describes it on first use. */
uint64_t track_get_thread_child(struct track_writer *writer, thread_id id, const char *name,
				uint64_t time_ns);
/* Begins and ends slices for the sample's phase and activities. */
void track_write_annotation(struct track_writer *writer, const struct sample *sample);
void track_write_exit(struct track_writer *writer, const struct process_exit *exit);
void track_write_reading(struct track_writer *writer, const struct system_reading *reading);
void track_write_pause(struct track_writer *writer, const struct pause *pause);
/* Ends each open slice where its process was last seen. */
void track_writer_end_slices(struct track_writer *writer);
/* Resets the record of written tracks and frees the memory. */
void track_writer_clear(struct track_writer *writer);
