/* The packets that open a file and each of its segments. */
#pragma once

#include "format/perfetto/table_writer.h"

/* Perfetto has one timeline, so the first recording in a file relates the clocks for all. */
struct file_clocks {
	uint64_t boottime_us;	   /* of the next snapshot; Perfetto rejects one that goes back */
	uint64_t suspended_us;	   /* BOOTTIME less MONOTONIC */
	uint64_t boot_realtime_ns; /* REALTIME less BOOTTIME */
};

struct file_clocks file_clocks_from_recording(const struct recording *recording);
/* Writes the file header uncompressed, so that the first bytes identify the file type. */
void header_write_file(struct block_writer *blocks, const struct file_clocks *clocks);
/* Clears the main sequence's state for readers, and sets its delta clock to boottime_us. */
void header_write_segment(struct table_writer *tables, const struct file_clocks *clocks,
			  const struct recording *recording);
/* Clears the state of a sequence of StackSamples, and tells Perfetto what their weights are. */
void header_write_source(struct table_writer *tables, const struct file_clocks *clocks,
			 const char *source, const char *weight_name, const char *unit);
/* Writes the machine description and the labels as Perfetto metadata. */
void header_write_metadata(struct table_writer *tables, const struct recording *recording);
