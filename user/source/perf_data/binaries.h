/* Finds the files that a perf.data file mapped. It never reads a live process. */
#pragma once

#include "process/process_access.h"
#include "source/perf_data/kernel_symbols.h"
#include "symbol/debug_index.h"

/* All pointers are borrowed. The members up to `mutex` are constant once a file has been opened. */
struct perf_binaries {
	struct process_access access;
	const struct debug_search *search; /* --debug-dir, then perf's build-id cache */
	struct debug_search user_search;   /* without the cache */
	struct kernel_symbols *kernel;
	bool has_own_machine; /* the architecture is this machine's */
	/* In perf's clock: */
	uint64_t start_ns;
	uint64_t end_ns; /* 0 if unknown */
	/* CLOCK_REALTIME minus perf's clock. If it is not exact, the true value is not greater. */
	uint64_t realtime_offset_ns;
	uint64_t clock_error_ns;

	pthread_mutex_t mutex;
	struct debug_index index;
	struct intern_table missing_paths;
	VECTOR(char *) reasons; /* indexed by the id in missing_paths */
};

/* Set `search`, `user_search` and `kernel` first. */
void perf_binaries_init(struct perf_binaries *binaries);
void perf_binaries_deinit(struct perf_binaries *binaries);
/* Returns why `path` was not opened, or nullptr if it was. Call once the I/O workers are idle. */
const char *perf_binaries_get_failure(const struct perf_binaries *binaries, const char *path);
