/* The daemon's log line for each file: sample counts, resource usage and push counts. */
#pragma once

#include "daemon/push/pusher.h"
#include "daemon/spool/rotation.h"

/* Totals at the previous log line. Zero-initialize before the first call. */
struct interval_line {
	uint64_t cpu_ns;
	struct pusher_totals pushes;
};

/* pusher may be nullptr. */
void interval_line_print(struct interval_line *previous, const struct interval *interval,
			 struct pusher *pusher);
