/* The /proc state of a process that started before it was tracked. For I/O workers. */
#pragma once

#include "process/mapping_record.h"

struct snapshot {
	VECTOR(struct mapping_record *) mappings; /* lowest first */
	struct buffer command_line;
	uint64_t finished_ns;
	size_t line_count; /* of /proc/PID/maps, executable or not */
};

/* An exited process has no mappings. The records get the header and tid of `prototype`. */
void snapshot_read(const struct mapping_record *prototype, bool with_command_line,
		   struct snapshot *out);
void snapshot_deinit(struct snapshot *snapshot);
/* Returns a new record for `line` of /proc/PID/maps, or nullptr unless it is executable. */
struct mapping_record *snapshot_parse_line(const struct mapping_record *prototype,
					   const char *line);
