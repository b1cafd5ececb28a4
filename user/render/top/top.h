/* The live view: the hottest functions of the last few seconds. */
#pragma once

#include "analysis/frame_filter.h"

struct top_options {
	struct profile *profile; /* borrowed */
	enum frame_set frames;
	const char *trace_path; /* where the key `w` saves */
	/* Called on another thread, for the key `q`. It must end the recording. */
	void (*quit)(void *context);
	void *quit_context;
};

/*
 * Creates a streaming sink that shows a frame on stdout at each EVENT_FLUSH. On a terminal it takes
 * keys, and prints its last frame at EVENT_FINISH. Otherwise frames are appended.
 */
struct sink *top_create(const struct top_options *options);
