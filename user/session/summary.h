/* A pass-through sink that counts events for the progress line and the summary. */
#pragma once

#include "profile/sink.h"

/* The module with the highest count of one kind of defect. */
struct top_module {
	const char *path; /* nullptr if there is none */
	uint64_t count;
};

constexpr size_t MAX_UNSUPPORTED_LANGUAGES = 8;

struct summary {
	uint64_t start_ns;
	uint64_t end_ns; /* so far */
	uint64_t samples;
	uint64_t waits; /* included in `samples` */
	uint64_t lost[LOSS_CAUSE_COUNT];
	uint64_t lost_waits; /* included in `lost` */
	uint64_t with_status[STACK_STATUS_COUNT];
	uint64_t frames;
	uint64_t unnamed_frames;
	/* At EVENT_FINISH: */
	enum stack_status main_truncation;
	struct top_module truncated_in; /* for `main_truncation` */
	struct top_module unnamed_in;
	/* Those whose interpreter has at least 1% of the frames; nullptr after the last. */
	const char *unsupported_languages[MAX_UNSUPPORTED_LANGUAGES + 1];
};

/*
 * Forwards each event to `first` and `second`, which it borrows. `second` and `on_flush` may be
 * nullptr. `on_flush` runs on the thread that sends the events.
 */
struct sink *summary_sink_create(struct profile *profile, struct sink *first, struct sink *second,
				 void (*on_flush)(const struct summary *summary, void *context),
				 void *context);
/* Valid until the sink is destroyed. */
const struct summary *summary_sink_get_summary(const struct sink *sink);

uint64_t summary_count_lost(const struct summary *summary);
uint64_t summary_count_truncated(const struct summary *summary);
