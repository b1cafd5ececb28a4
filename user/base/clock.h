/* Time in nanoseconds. Every timestamp is on the initial time namespace's CLOCK_BOOTTIME. */
#pragma once

#include <stdint.h>
#include <time.h>

#include "base/time_namespace.h"

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SECOND UINT64_C(1000000000)

static inline uint64_t timespec_to_ns(struct timespec time)
{
	return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

static inline struct timespec timespec_from_ns(uint64_t ns)
{
	return (struct timespec){.tv_sec = (time_t)(ns / NS_PER_SECOND),
				 .tv_nsec = (long)(ns % NS_PER_SECOND)};
}

static inline uint64_t clock_read(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return timespec_to_ns(now);
}

static inline uint64_t clock_get_time_ns(void)
{
	return clock_read(CLOCK_BOOTTIME) - time_namespace_offsets.boottime_ns;
}

/* CLOCK_MONOTONIC of the initial time namespace, which is never ahead of clock_get_time_ns(). */
static inline uint64_t clock_read_host_monotonic(void)
{
	return clock_read(CLOCK_MONOTONIC) - time_namespace_offsets.monotonic_ns;
}
