/* What the weight of a sample means. Each recording has a table of sample types. */
#pragma once

#include <stddef.h>
#include <stdint.h>

constexpr size_t MAX_SAMPLE_TYPES = 32;

#define NANOSECONDS_UNIT "nanoseconds"
#define BYTES_UNIT "bytes"
#define COUNT_UNIT "count"

/* Type names are those that pprof and OpenTelemetry use. */
#define CPU_TYPE_NAME "cpu"
#define OFF_CPU_TYPE_NAME "off_cpu"
#define WALL_TYPE_NAME "wall"
#define AWAIT_TYPE_NAME "await" /* the time that coroutine tasks are suspended */

/* The numbers are stored in traces. */
enum aggregation : uint8_t {
	AGGREGATION_SUM,      /* a time range includes the full weight or none of it */
	AGGREGATION_DURATION, /* the sample spans `weight` nanoseconds; a time range clips it */
	AGGREGATION_COUNT,
};

struct sample_type {
	const char *name; /* not empty, and unique in its table */
	const char *unit; /* any text; views scale nanoseconds and bytes */
	enum aggregation aggregation;
};

/* Samples refer to a type by its index. A zeroed table is empty. */
struct sample_types {
	struct sample_type items[MAX_SAMPLE_TYPES];
	uint8_t count;
	uint8_t default_index; /* of the type that views show first */
};

/* The indices in a table from sample_types_make_for_event(). */
enum { SAMPLE_TYPE_EVENT, SAMPLE_TYPE_OFF_CPU };
/* A live recording with waits appends this type. */
enum { SAMPLE_TYPE_AWAIT = SAMPLE_TYPE_OFF_CPU + 1 };

/* Returns the table of a perf event's recording. It borrows event_name. */
struct sample_types sample_types_make_for_event(const char *event_name, bool is_clock,
						bool has_waits);
/* Returns the index of the type with that name, or -1. */
int sample_types_find(const struct sample_types *types, const char *name);
bool sample_type_has_unit(const struct sample_type *type, const char *unit);
