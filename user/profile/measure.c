#include "profile/measure.h"

#include <ctype.h>

#include "base/buffer.h"

static const struct sample_type *get_first_type(const struct recording *recording,
						struct measure measure)
{
	return &recording->types.items[__builtin_ctzg(measure.types)];
}

struct measure recording_get_event_measure(const struct recording *recording)
{
	return *recording->event_name ? measure_from_type(SAMPLE_TYPE_EVENT) : (struct measure){};
}

struct measure recording_get_off_cpu_measure(const struct recording *recording)
{
	int index = sample_types_find(&recording->types, OFF_CPU_TYPE_NAME);

	return index >= 0 && recording->types.items[index].aggregation == AGGREGATION_DURATION ?
		       measure_from_type(index) :
		       (struct measure){};
}

static struct measure get_thread_state_scope(const struct recording *recording)
{
	return (struct measure){recording_get_event_measure(recording).types |
				recording_get_off_cpu_measure(recording).types};
}

struct measure recording_get_wall_measure(const struct recording *recording)
{
	struct measure scope = get_thread_state_scope(recording);
	bool exists = recording_has_cpu_time(recording) && measure_is_wall(scope) &&
		      sample_types_find(&recording->types, WALL_TYPE_NAME) < 0;

	return exists ? scope : (struct measure){};
}

struct measure recording_get_heap_scope(const struct recording *recording)
{
	if (!recording->heap.session_id)
		return (struct measure){};
	return (struct measure){((1U << HEAP_TYPE_COUNT) - 1)
				<< heap_find_first_type(&recording->types)};
}

struct measure recording_get_default_measure(const struct recording *recording)
{
	struct measure wall = recording_get_wall_measure(recording);
	uint8_t index = recording->types.default_index;

	return index == SAMPLE_TYPE_EVENT && wall.types ? wall : measure_from_type(index);
}

const char *recording_get_subject(const struct recording *recording)
{
	return *recording->event_name ? recording->event_name :
					recording->types.items[recording->types.default_index].name;
}

size_t recording_list_measures(const struct recording *recording,
			       struct measure out[static MAX_MEASURES])
{
	size_t count = 0;

	for (; count < recording->types.count; count++)
		out[count] = measure_from_type(count);
	out[count] = recording_get_wall_measure(recording);
	return count + (out[count].types != 0);
}

static int normalize_character(char character)
{
	return character == '-' ? '_' : tolower((unsigned char)character);
}

static bool are_names_equal(const char *left, const char *right)
{
	for (; normalize_character(*left) == normalize_character(*right); left++, right++)
		if (!*left)
			return true;
	return false;
}

struct measure recording_match_measure(const struct recording *recording, const char *name)
{
	int exact_index = sample_types_find(&recording->types, name);

	if (exact_index >= 0)
		return measure_from_type(exact_index);
	for (unsigned index = 0; index < recording->types.count; index++)
		if (are_names_equal(name, recording->types.items[index].name))
			return measure_from_type(index);
	if (are_names_equal(name, CPU_TYPE_NAME))
		return recording_get_event_measure(recording);
	if (are_names_equal(name, WALL_TYPE_NAME))
		return get_thread_state_scope(recording);
	return (struct measure){};
}

struct error *recording_find_measure(const struct recording *recording, const char *name,
				     struct measure *out)
{
	struct measure measures[MAX_MEASURES];
	size_t count = recording_list_measures(recording, measures);
	scoped(buffer) struct buffer names = {};

	*out = name ? recording_match_measure(recording, name) :
		      recording_get_default_measure(recording);
	if (!name)
		return nullptr;

	bool is_wall = are_names_equal(name, WALL_TYPE_NAME);

	for (size_t i = 0; i < count; i++) {
		const char *candidate = measure_get_name(recording, measures[i]);

		if (measures[i].types == out->types &&
		    (!is_wall || are_names_equal(name, candidate)))
			return nullptr;
		buffer_printf(&names, "%s%s", i ? ", " : "", candidate);
	}
	if (is_wall && recording_get_off_cpu_measure(recording).types)
		return error_create(EINVAL,
				    "%s cannot be added to waits; use --measure with one of: %s",
				    recording->types.items[0].name, buffer_get_string(&names));
	if (is_wall || are_names_equal(name, OFF_CPU_TYPE_NAME))
		return error_create(EINVAL, "--measure %s needs a trace recorded with --wall",
				    name);
	return error_create(EINVAL, "--measure: the trace has no measure '%s'; expected one of: %s",
			    name, buffer_get_string(&names));
}

const char *measure_get_name(const struct recording *recording, struct measure measure)
{
	if (measure_is_wall(measure))
		return WALL_TYPE_NAME;
	if (measure_has_waits(recording, measure))
		return "off-cpu";
	if (measures_overlap(measure, recording_get_event_measure(recording)) &&
	    sample_types_find(&recording->types, CPU_TYPE_NAME) < 0)
		return CPU_TYPE_NAME;
	return get_first_type(recording, measure)->name;
}

const char *measure_get_description(const struct recording *recording, struct measure measure)
{
	const char *name = get_first_type(recording, measure)->name;

	if (measure_is_wall(measure))
		return "thread time";
	if (measure_has_waits(recording, measure))
		return "waiting";
	return strcmp(name, CPU_TYPE_NAME) == 0 ? "CPU time" : name;
}

const char *measure_get_unit_name(const struct recording *recording, struct measure measure)
{
	return get_first_type(recording, measure)->unit;
}

enum unit measure_get_unit(const struct recording *recording, struct measure measure)
{
	const struct sample_type *type = get_first_type(recording, measure);

	if (sample_type_has_unit(type, NANOSECONDS_UNIT))
		return UNIT_NANOSECONDS;
	return sample_type_has_unit(type, BYTES_UNIT) ? UNIT_BYTES : UNIT_COUNT;
}

struct measure measure_get_scope(const struct recording *recording, struct measure measure)
{
	struct measure scope = get_thread_state_scope(recording);

	return measures_overlap(measure, scope) ? scope : measure;
}

int measure_get_resolution_type(const struct recording *recording, struct measure measure)
{
	if (measure_has_waits(recording, measure))
		return recording_has_cpu_time(recording) ? SAMPLE_TYPE_EVENT : -1;
	return __builtin_ctzg(measure.types);
}
