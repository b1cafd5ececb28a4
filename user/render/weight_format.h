/* Formats weights and shares for the views. */
#pragma once

#include <math.h>

#include "base/buffer.h"
#include "base/units.h"
#include "profile/measure.h"

/* Appends what follows an amount in a heading: "of CPU time", "page-faults", "joules of energy". */
void append_measure_subject(struct buffer *out, const struct recording *recording,
			    struct measure measure);

/* Formats `weight` as in "1.25 s", "3.4 MiB" or "12,345". */
struct units_text format_weight(double weight, enum unit unit);
/* Formats `fraction` as in "12.5%". Never rounds to "0%" or "100%". */
struct units_text format_share(double fraction);

static inline const char *get_plural_suffix(uint64_t count)
{
	return count == 1 ? "" : "s";
}
