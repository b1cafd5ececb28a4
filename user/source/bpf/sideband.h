/* One CPU's perf records of executable mappings, execs and freed kernel code, of any process. */
#pragma once

#include <linux/perf_event.h>
#include <stdint.h>

#include "base/error.h"
#include "source/bpf/reorder_buffer.h"

struct sideband {
	int fd; /* -1 if closed; readable when the buffer is filling up */
	struct perf_event_mmap_page *page;
	size_t size;
	uint64_t last_time_ns;
};

[[nodiscard]] struct error *sideband_open(struct sideband *sideband, int cpu, size_t size);
void sideband_close(struct sideband *sideband);
/* Returns 0, or the time from which records may have been lost. */
uint64_t sideband_drain(struct sideband *sideband, struct reorder_buffer *records);
bool sideband_has_records(const struct sideband *sideband);
