#include "base/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/scope.h"

struct unit {
	const char *names; /* each delimited by '|' */
	double scale;
};

static bool parse_scaled(const char *text, const struct unit *units, size_t count, uint64_t *out)
{
	char *end;
	char name[16] = "";
	char extra;
	double value = strtod(text, &end);

	if (end == text || !(value >= 0) || sscanf(end, " %15s %c", name, &extra) > 1)
		return false;

	char delimited_name[sizeof(name) + 2];

	snprintf(delimited_name, sizeof(delimited_name), "|%s|", name);
	for (size_t i = 0; i < count; i++) {
		if (strcasestr(units[i].names, delimited_name) && value * units[i].scale < 0x1p63) {
			*out = (uint64_t)(value * units[i].scale + 0.5);
			return true;
		}
	}
	return false;
}

struct error *units_parse_integer(const char *text, uint64_t minimum, uint64_t maximum,
				  uint64_t *out)
{
	char *end;

	errno = 0;
	*out = strtoull(text, &end, 10);
	if (errno || end == text || end[strspn(end, " \t\r\n")] || strchr(text, '-') ||
	    *out < minimum || *out > maximum)
		return error_create(EINVAL,
				    "expected an integer from %" PRIu64 " to %" PRIu64 ", got '%s'",
				    minimum, maximum, text);
	return nullptr;
}

/* Returns the start of the next number that follows a unit, or the end of `text`. */
static const char *find_next_term(const char *text)
{
	char *end;

	(void)strtod(text, &end);
	return end + strcspn(end, "0123456789.");
}

struct error *units_parse_duration(const char *text, uint64_t *ns)
{
	static const struct unit units[] = {
		{"|ns|", 1},	   {"|us|", 1e3},   {"|ms|", 1e6},    {"||s|sec|", 1e9},
		{"|m|min|", 60e9}, {"|h|", 3600e9}, {"|d|", 86400e9},
	};

	const char *cursor = text;

	*ns = 0;
	do {
		const char *next = find_next_term(cursor);
		scoped(memory) char *term = alloc_copy(cursor, next - cursor);
		/* In "1m30", the unit of 30 is ambiguous. */
		bool is_unambiguous = (cursor == text && !*next) || strpbrk(term, "smhdSMHD");
		uint64_t term_ns;

		if (!is_unambiguous || !parse_scaled(term, units, ARRAY_SIZE(units), &term_ns) ||
		    (*ns += term_ns) > INT64_MAX)
			return error_create(EINVAL,
					    "expected a duration such as 10, 500ms or 2m, got '%s'",
					    text);
		cursor = next;
	} while (*cursor);
	return nullptr;
}

struct error *units_parse_size(const char *text, uint64_t *bytes)
{
	static const struct unit units[] = {
		{"||b|", 1},
		{"|k|ki|kb|kib|", 0x1p10},
		{"|m|mi|mb|mib|", 0x1p20},
		{"|g|gi|gb|gib|", 0x1p30},
		{"|t|ti|tb|tib|", 0x1p40},
	};

	if (!parse_scaled(text, units, ARRAY_SIZE(units), bytes))
		return error_create(EINVAL, "expected a size such as 4096, 64K or 2M, got '%s'",
				    text);
	return nullptr;
}

struct units_text units_format_count(uint64_t count)
{
	struct units_text out = {0};
	char digits[24];
	int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);
	char *cursor = out.text;

	for (int i = 0; i < length; i++) {
		if (i && (length - i) % 3 == 0)
			*cursor++ = ',';
		*cursor++ = digits[i];
	}
	return out;
}

/*
 * Formats `amount` with three significant digits in the largest unit that fits. Values in the first
 * unit have no decimals.
 */
static struct units_text format_scaled(uint64_t amount, const struct unit *units, size_t count)
{
	struct units_text out;
	size_t unit = count - 1;

	while (unit && (double)amount < units[unit].scale)
		unit--;

	double value = (double)amount / units[unit].scale;
	int decimals = unit ? (value < 9.995) + (value < 99.95) : 0;

	snprintf(out.text, sizeof(out.text), "%.*f %s", decimals, value, units[unit].names);
	return out;
}

struct units_text units_format_duration(uint64_t ns)
{
	static const struct unit units[] = {{"ns", 1}, {"us", 1e3}, {"ms", 1e6}, {"s", 1e9}};
	uint64_t seconds = ns / NS_PER_SECOND + (ns % NS_PER_SECOND >= NS_PER_SECOND / 2);
	uint64_t minutes = (seconds + 30) / 60;
	struct units_text out;

	/* Below two minutes, seconds are as readable and easier to compare. */
	if (seconds < 2 * 60)
		return format_scaled(ns, units, ARRAY_SIZE(units));
	if (seconds < 60 * 60)
		snprintf(out.text, sizeof(out.text), "%" PRIu64 "m %02" PRIu64 "s", seconds / 60,
			 seconds % 60);
	else
		snprintf(out.text, sizeof(out.text), "%" PRIu64 "h %02" PRIu64 "m", minutes / 60,
			 minutes % 60);
	return out;
}

struct units_text units_format_size(uint64_t bytes)
{
	static const struct unit units[] = {
		{"B", 1}, {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}};

	return format_scaled(bytes, units, ARRAY_SIZE(units));
}
