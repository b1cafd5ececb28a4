/* Parses and formats integers, durations and sizes. */
#pragma once

#include <stdint.h>

#include "base/error.h"

[[nodiscard]] struct error *units_parse_integer(const char *text, uint64_t minimum,
						uint64_t maximum, uint64_t *out);
/* "10" (seconds), "1.5s", "500ms", "250us", "2m", "1h30m", "7d". */
[[nodiscard]] struct error *units_parse_duration(const char *text, uint64_t *ns);
/* "4096", "64K", "1MiB", "2gb": powers of 1,024. */
[[nodiscard]] struct error *units_parse_size(const char *text, uint64_t *bytes);

/* Returned by value, so that a call can be a printf() argument. */
struct units_text {
	char text[32];
};

struct units_text units_format_count(uint64_t count); /* 12,345 */
struct units_text units_format_duration(uint64_t ns); /* 1.25 s, 4m 05s, 2h 30m */
struct units_text units_format_size(uint64_t bytes);  /* 3.4 MiB */
