/* The limit on open descriptors. */
#pragma once

#include <sys/resource.h>

/* For commands that keep each binary and debug file open while it is in use. */
static inline void raise_open_file_limit(void)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}
