/*
 * A measure is the set of sample types whose weights a view adds up: one type, or "wall", which is
 * CPU time and off-CPU time. It is valid for one recording's table, and for any extension of it.
 */
#pragma once

#include "base/error.h"
#include "profile/event.h"

constexpr size_t MAX_MEASURES = MAX_SAMPLE_TYPES + 1;

struct measure {
	uint32_t types; /* a bit for each index; 0 if there is no such measure */
};

enum unit {
	UNIT_NANOSECONDS,
	UNIT_COUNT, /* also for any unit that views do not scale */
	UNIT_BYTES,
	UNIT_NONE, /* a view shows only shares */
};

static inline struct measure measure_from_type(unsigned type)
{
	return (struct measure){UINT32_C(1) << type};
}

static inline bool measure_has_type(struct measure measure, unsigned type)
{
	return measure.types >> type & 1;
}

static inline bool measures_overlap(struct measure left, struct measure right)
{
	return left.types & right.types;
}

static inline bool measure_is_wall(struct measure measure)
{
	return __builtin_popcountg(measure.types) > 1;
}

/* The perf event that was sampled on CPU. It is empty if the recording has none. */
struct measure recording_get_event_measure(const struct recording *recording);
/* Empty if the recording has no waits. */
struct measure recording_get_off_cpu_measure(const struct recording *recording);
/* Empty unless the recording has both CPU time and waits. */
struct measure recording_get_wall_measure(const struct recording *recording);
/* The five heap types. Empty unless the recording has heap blocks. */
struct measure recording_get_heap_scope(const struct recording *recording);
struct measure recording_get_default_measure(const struct recording *recording);
/* Returns the perf event's name or, without one, that of the default type. */
const char *recording_get_subject(const struct recording *recording);
/* Stores each type's measure, then "wall" if it exists. Returns their number. */
size_t recording_list_measures(const struct recording *recording,
			       struct measure out[static MAX_MEASURES]);
/*
 * Returns the types that `name` selects, ignoring case and treating '-' as '_'. For "wall" they
 * may be only one of its two types.
 */
struct measure recording_match_measure(const struct recording *recording, const char *name);
/* Fails, listing the valid names, if the recording lacks the measure. nullptr is the default. */
[[nodiscard]] struct error *recording_find_measure(const struct recording *recording,
						   const char *name, struct measure *out);

static inline bool measure_has_waits(const struct recording *recording, struct measure measure)
{
	return measures_overlap(measure, recording_get_off_cpu_measure(recording));
}

/* Below, `measure` must not be empty, and `recording` owns the returned strings. */

/* Returns the name used by --measure and JSON. Every perf event is named "cpu". */
const char *measure_get_name(const struct recording *recording, struct measure measure);
/* Returns a heading, such as "CPU time" or "page-faults". */
const char *measure_get_description(const struct recording *recording, struct measure measure);
const char *measure_get_unit_name(const struct recording *recording, struct measure measure);
enum unit measure_get_unit(const struct recording *recording, struct measure measure);
/*
 * Returns the types that were sampled together with measure, over which views count samples and
 * losses. The perf event and waits are one scope; any other type is its own.
 */
struct measure measure_get_scope(const struct recording *recording, struct measure measure);
/*
 * Returns the type whose mean weight is the sampling resolution of measure, or -1 if none has its
 * unit. Long waits are timed and short ones sampled, so waits have the resolution of CPU time.
 */
int measure_get_resolution_type(const struct recording *recording, struct measure measure);

static inline double compute_share(double part, double total)
{
	return total > 0 ? part / total : 0;
}
