/* A consumer of events: a format, a view, or a stage before one. Embed it, and use container_of. */
#pragma once

#include "base/error.h"
#include "profile/event.h"

struct sink {
	/* After an error, the only valid call is destroy(). */
	struct error *(*accept)(struct sink *sink, const struct event *event);
	void (*destroy)(struct sink *sink);
	/* The sink keeps no id past EVENT_CLEAR, so a source may clear the tables. */
	bool streams;
};

[[nodiscard]] static inline struct error *sink_send(struct sink *sink, const struct event *event)
{
	return sink->accept(sink, event);
}

/* Sends an event that has no payload. */
[[nodiscard]] static inline struct error *sink_signal(struct sink *sink, enum event_kind kind)
{
	return sink_send(sink, &(struct event){.kind = kind});
}

static inline void sink_destroy(struct sink *sink)
{
	if (sink)
		sink->destroy(sink);
}

DEFINE_SCOPED(sink)
