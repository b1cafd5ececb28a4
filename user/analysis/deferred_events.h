/* Events that a stage holds until EVENT_FINISH. Its sink must not stream. */
#pragma once

#include "profile/event.h"

typedef VECTOR(struct event) event_list;

static inline void event_list_add(event_list *list, const struct event *event)
{
	struct event copy = *event;

	if (event->kind == EVENT_BEGIN)
		copy.begin = recording_copy(event->begin);
	vector_push(list, copy);
}

static inline void event_list_deinit(event_list *list)
{
	vector_for_each(event, list)
		if (event->kind == EVENT_BEGIN)
			recording_destroy((struct recording *)event->begin);
	vector_deinit(list);
}
