#include "render/weight_format.h"

void append_measure_subject(struct buffer *out, const struct recording *recording,
			    struct measure measure)
{
	const char *unit_name = measure_get_unit_name(recording, measure);

	if (measure_get_unit(recording, measure) != UNIT_COUNT)
		buffer_append_string(out, "of ");
	else if (*unit_name && strcmp(unit_name, COUNT_UNIT) != 0)
		buffer_printf(out, "%s of ", unit_name);
	buffer_append_string(out, measure_get_description(recording, measure));
}

struct units_text format_weight(double weight, enum unit unit)
{
	uint64_t rounded = (uint64_t)fmin(round(weight), 0x1p63);

	if (unit == UNIT_BYTES)
		return units_format_size(rounded);
	return unit == UNIT_NANOSECONDS && rounded ? units_format_duration(rounded) :
						     units_format_count(rounded);
}

struct units_text format_share(double fraction)
{
	struct units_text out = {"<0.1%"};
	double percent = 100 * fraction;

	if (percent == 0 || percent > 100 - 1e-9)
		snprintf(out.text, sizeof(out.text), "%.0f%%", percent);
	else if (percent >= 0.05)
		snprintf(out.text, sizeof(out.text), "%.1f%%", fmin(percent, 99.9));
	return out;
}
