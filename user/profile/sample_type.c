#include "profile/sample_type.h"

#include <string.h>

struct sample_types sample_types_make_for_event(const char *event_name, bool is_clock,
						bool has_waits)
{
	struct sample_types types = {.count = 1};

	types.items[SAMPLE_TYPE_EVENT] =
		is_clock ? (struct sample_type){CPU_TYPE_NAME, NANOSECONDS_UNIT} :
			   (struct sample_type){*event_name ? event_name : "events", COUNT_UNIT};
	if (has_waits)
		types.items[types.count++] = (struct sample_type){
			OFF_CPU_TYPE_NAME, NANOSECONDS_UNIT, AGGREGATION_DURATION};
	return types;
}

int sample_types_find(const struct sample_types *types, const char *name)
{
	for (int index = 0; index < types->count; index++)
		if (strcmp(types->items[index].name, name) == 0)
			return index;
	return -1;
}

bool sample_type_has_unit(const struct sample_type *type, const char *unit)
{
	return strcmp(type->unit, unit) == 0;
}
