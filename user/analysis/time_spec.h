/* Parses and formats points in time. All absolute times are CLOCK_REALTIME nanoseconds. */
#pragma once

#include "base/units.h"

struct time_spec {
	enum {
		TIME_SPEC_NONE,
		TIME_SPEC_OFFSET,
		TIME_SPEC_CLOCK,
		TIME_SPEC_DATE,
		TIME_SPEC_BEFORE_END
	} kind;
	uint64_t ns; /* by kind: since the start, midnight or 1970, or before the end */
	/* Only for TIME_SPEC_CLOCK: */
	bool is_utc;
	const char *ambiguous_text; /* the text, if it could also be minutes and seconds */
};

struct period {
	uint64_t from_ns;
	uint64_t to_ns;
};

/*
 * Accepts "1.5s", "-5m", "03:12", "03:12:30.5 UTC", "2027-01-02", "2027-01-02T03:12:00Z",
 * "@1799216969" and the timestamp or name of a daemon's file. Borrows text.
 */
[[nodiscard]] struct error *time_spec_parse(const char *text, struct time_spec *out);

/*
 * Returns the absolute period from `from` to `to`. A time of day resolves to its last occurrence in
 * `recorded`, or else the nearest; `to` resolves to its first occurrence after `from`. An unset
 * bound becomes 0 or UINT64_MAX.
 */
struct period time_spec_resolve_period(struct time_spec from, struct time_spec to,
				       struct period recorded);

/* Fails if `spec` is outside `recorded` and was probably meant as minutes and seconds. */
[[nodiscard]] struct error *time_spec_check_ambiguity(struct time_spec spec,
						      struct period recorded);

struct units_text time_format_local(uint64_t ns); /* 2027-01-02 03:12:00 */
struct units_text time_format_utc(uint64_t ns);	  /* 2027-01-02T03:12:00.000Z */
