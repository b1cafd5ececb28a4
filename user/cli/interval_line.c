#include "cli/interval_line.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"

static double read_rss_megabytes(void)
{
	scoped(stream) FILE *file = fopen("/proc/self/statm", "re");
	uint64_t pages = 0;

	if (!file || fscanf(file, "%*s %" SCNu64, &pages) != 1)
		return 0;
	return (double)pages * getpagesize() / 1e6;
}

void interval_line_print(struct interval_line *previous, const struct interval *interval,
			 struct pusher *pusher)
{
	struct interval_line current = {clock_read(CLOCK_PROCESS_CPUTIME_ID)};
	scoped(buffer) struct buffer pushes = {0};

	if (pusher) {
		current.pushes = pusher_get_totals(pusher);
		buffer_printf(&pushes,
			      " pushed=%" PRIu64 " failed_pushes=%" PRIu64 " dropped=%" PRIu64
			      " unsent=%" PRIu64,
			      current.pushes.pushed - previous->pushes.pushed,
			      current.pushes.failed - previous->pushes.failed,
			      current.pushes.dropped - previous->pushes.dropped,
			      current.pushes.pending);
	}
	log_message("file=%s seconds=%.3f bytes=%" PRIu64 " samples=%" PRIu64 " lost=%" PRIu64
		    " truncated=%" PRIu64 " cpu_ms=%.1f rss_mb=%.1f%s",
		    file_name_format(interval->timestamp, FILE_COMPLETE).text,
		    (double)(interval->end_ns - interval->start_ns) / NS_PER_SECOND, interval->size,
		    interval->samples, interval->lost, interval->truncated,
		    (double)(current.cpu_ns - previous->cpu_ns) / NS_PER_MS, read_rss_megabytes(),
		    buffer_get_string(&pushes));
	*previous = current;
}
