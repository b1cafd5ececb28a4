#include "analysis/time_spec.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"

/* The smallest unitless number that is a Unix time. As an offset it would be 31 years. */
constexpr uint64_t MIN_UNIX_TIME_NS = 1'000'000'000 * NS_PER_SECOND;
constexpr int64_t MAX_SECONDS = INT64_MAX / NS_PER_SECOND;

/* Each parser below returns the unparsed remainder of `text`, or nullptr on a syntax error. */
static const char *parse_fraction(const char *text, uint64_t *fraction_ns)
{
	if (text && *text == '.' && isdigit((unsigned char)text[1]))
		for (uint64_t unit = NS_PER_SECOND / 10; isdigit((unsigned char)*++text);
		     unit /= 10)
			*fraction_ns += unit * (*text - '0');
	return text;
}

static const char *parse_clock(const char *text, struct tm *time, uint64_t *fraction_ns)
{
	text = strptime(text, "%H:%M", time);
	if (text && *text == ':')
		text = strptime(text, ":%S", time);
	return parse_fraction(text, fraction_ns);
}

static const char *parse_utc_suffix(const char *text)
{
	text += strspn(text, " ");
	if (strncasecmp(text, "UTC", 3) == 0 || strncasecmp(text, "GMT", 3) == 0)
		return text + 3;
	return *text == 'Z' ? text + 1 : nullptr;
}

static const char *parse_date(const char *text, uint64_t *ns)
{
	struct tm time = {.tm_isdst = -1};
	struct tm zone = {0};
	const char *rest = strptime(text, "%Y-%m-%d", &time);

	if (!rest)
		rest = parse_fraction(strptime(text, "%Y%m%dT%H%M%S", &time), ns);
	else if ((*rest == 'T' || *rest == ' ') && strchr(rest, ':'))
		rest = parse_clock(rest + 1, &time, ns);
	if (!rest)
		return nullptr;

	const char *after_offset = strptime(rest, " %z", &zone);
	const char *after_zone = parse_utc_suffix(after_offset ?: rest) ?: after_offset;
	int day = time.tm_mday;
	time_t seconds = after_zone ? timegm(&time) - zone.tm_gmtoff : mktime(&time);

	if (time.tm_mday != day || seconds < 0 || seconds > MAX_SECONDS)
		return nullptr;
	*ns += seconds * NS_PER_SECOND;
	return after_zone ?: rest;
}

static const char *parse_unix_time(const char *text, uint64_t *ns)
{
	char *rest;
	uint64_t seconds = strtoull(text, &rest, 10);

	*ns = seconds * NS_PER_SECOND;
	if (!isdigit((unsigned char)*text) || seconds >= MAX_SECONDS)
		return nullptr;
	return parse_fraction(rest, ns);
}

static const char *parse_time_of_day(const char *text, struct time_spec *out)
{
	struct tm time = {0};
	const char *rest = parse_clock(text, &time, &out->ns);
	const char *after_zone = rest ? parse_utc_suffix(rest) : nullptr;

	out->ns += ((time.tm_hour * 60 + time.tm_min) * 60 + time.tm_sec) * NS_PER_SECOND;
	out->is_utc = after_zone;
	if (!after_zone && strchr(text, ':') == strrchr(text, ':'))
		out->ambiguous_text = text;
	return after_zone ?: rest;
}

static const char *parse_duration(const char *text, uint64_t *ns)
{
	struct error *err = units_parse_duration(text, ns);
	const char *rest = err ? nullptr : "";

	error_destroy(err);
	return rest;
}

static const char *parse_time_spec(const char *text, struct time_spec *out)
{
	static const char file_prefix[] = "unspool-";
	const char *file_name = strstr(basename(text), file_prefix);

	if (file_name) {
		out->kind = TIME_SPEC_DATE;

		const char *extension = parse_date(file_name + strlen(file_prefix), &out->ns);

		return extension && *extension == '.' ? "" : extension;
	}
	if (*text == '-') {
		out->kind = TIME_SPEC_BEFORE_END;
		return parse_duration(text + 1, &out->ns);
	}
	out->kind = TIME_SPEC_DATE;
	if (*text == '@')
		return parse_unix_time(text + 1, &out->ns);
	if (strchr(text, '-') || text[strspn(text, "0123456789")] == 'T')
		return parse_date(text, &out->ns);
	if (strchr(text, ':')) {
		out->kind = TIME_SPEC_CLOCK;
		return parse_time_of_day(text, out);
	}

	const char *rest = parse_unix_time(text, &out->ns);

	if (rest && out->ns >= MIN_UNIX_TIME_NS)
		return rest;
	out->kind = TIME_SPEC_OFFSET;
	return parse_duration(text, &out->ns);
}

struct error *time_spec_parse(const char *text, struct time_spec *out)
{
	*out = (struct time_spec){0};

	const char *rest = parse_time_spec(text + strspn(text, " \t"), out);

	if (!rest || rest[strspn(rest, " \t\r\n")])
		return error_create(
			EINVAL,
			"'%s' is not a time such as 1.5s (from the start), -5m (from the "
			"end), 03:12, '2027-01-02 03:12:30 UTC' or @1799216969",
			text);
	return nullptr;
}

/* Returns the time of day `clock` on the date that is `days` days after `instant_ns`. */
static uint64_t get_occurrence(struct time_spec clock, uint64_t instant_ns, int days)
{
	time_t seconds = timespec_from_ns(instant_ns).tv_sec;
	int seconds_of_day = (int)(clock.ns / NS_PER_SECOND);
	struct tm time;

	(clock.is_utc ? gmtime_r : localtime_r)(&seconds, &time);
	time.tm_mday += days;
	time.tm_hour = seconds_of_day / 3600;
	time.tm_min = seconds_of_day / 60 % 60;
	time.tm_sec = seconds_of_day % 60;
	time.tm_isdst = -1;
	seconds = clock.is_utc ? timegm(&time) : mktime(&time);
	return seconds < 0 ? 0 : seconds * NS_PER_SECOND + clock.ns % NS_PER_SECOND;
}

static uint64_t resolve_time_spec(struct time_spec spec, struct period recorded)
{
	if (spec.kind == TIME_SPEC_BEFORE_END)
		return recorded.to_ns - MIN(spec.ns, recorded.to_ns);
	if (spec.kind != TIME_SPEC_CLOCK)
		return spec.ns + (spec.kind == TIME_SPEC_OFFSET ? recorded.from_ns : 0);

	int days = get_occurrence(spec, recorded.to_ns, 0) > recorded.to_ns ? -1 : 0;
	uint64_t last = get_occurrence(spec, recorded.to_ns, days);
	uint64_t next = get_occurrence(spec, recorded.to_ns, days + 1);

	return last >= recorded.from_ns || recorded.from_ns - last <= next - recorded.to_ns ? last :
											      next;
}

struct period time_spec_resolve_period(struct time_spec from, struct time_spec to,
				       struct period recorded)
{
	struct period period = {resolve_time_spec(from, recorded), UINT64_MAX};

	if (from.kind != TIME_SPEC_NONE && to.kind == TIME_SPEC_CLOCK)
		period.to_ns = get_occurrence(
			to, period.from_ns, get_occurrence(to, period.from_ns, 0) < period.from_ns);
	else if (to.kind != TIME_SPEC_NONE)
		period.to_ns = resolve_time_spec(to, recorded);
	return period;
}

struct error *time_spec_check_ambiguity(struct time_spec spec, struct period recorded)
{
	const char *text = spec.ambiguous_text;

	if (!text)
		return nullptr;

	uint64_t time_ns = resolve_time_spec(spec, recorded);
	unsigned offset_seconds = spec.ns / NS_PER_SECOND / 60;
	bool is_likely_offset = text[1] == ':' ||
				offset_seconds * NS_PER_SECOND <= recorded.to_ns - recorded.from_ns;

	if (!is_likely_offset ||
	    (time_ns + 60 * NS_PER_SECOND > recorded.from_ns && time_ns <= recorded.to_ns))
		return nullptr;
	return error_create(
		EINVAL,
		"'%s' is ambiguous: as a time of day it is outside the recording (%s to "
		"%s); write %um%us for an offset, or %02u:%02u:00 for the time of day",
		text, time_format_local(recorded.from_ns).text,
		time_format_local(recorded.to_ns).text, offset_seconds / 60, offset_seconds % 60,
		offset_seconds / 60, offset_seconds % 60);
}

struct units_text time_format_local(uint64_t ns)
{
	struct units_text out;
	time_t seconds = timespec_from_ns(ns).tv_sec;
	struct tm time;

	strftime(out.text, sizeof(out.text), "%F %T", localtime_r(&seconds, &time));
	return out;
}

struct units_text time_format_utc(uint64_t ns)
{
	struct units_text out;
	time_t seconds = timespec_from_ns(ns).tv_sec;
	struct tm time;
	size_t length = strftime(out.text, sizeof(out.text), "%FT%T", gmtime_r(&seconds, &time));

	snprintf(out.text + length, sizeof(out.text) - length, ".%03dZ",
		 (int)(ns / NS_PER_MS % 1000));
	return out;
}
