/* Completes interned waits with their kind, lock and waker. For the output thread. */
#pragma once

#include "pipeline/open_waits.h"
#include "pipeline/queue.h"
#include "pipeline/wake_table.h"
#include "profile/wait_frames.h"

struct cached_wait_class {
	enum wait_kind initial_kind; /* WAIT_NONE in an unused entry */
	struct wait_class result;
};

/* Zero-initialize, then set `profile`. */
struct wait_builder {
	struct profile *profile;
	struct open_waits open_waits;
	struct wake_table wakes;
	VECTOR(struct cached_wait_class) class_of_stack;
	struct buffer lock_name;
};

/* The time before and after the wake. Either may have a weight of 0. */
struct wait_parts {
	struct sample blocked;
	struct sample runnable;
};

/* Stores the thread and stack of a SAMPLE_WAKE record, for the waits that refer to it. */
void wait_builder_add_wake(struct wait_builder *builder, const struct queued_sample *queued,
			   struct related waker);
/* `sample` is the interned form of `queued`. */
struct wait_parts wait_builder_complete(struct wait_builder *builder,
					const struct queued_sample *queued, struct sample sample);
/* Clears the profile, except for the entries that later waits need. */
void wait_builder_clear_profile(struct wait_builder *builder);
void wait_builder_deinit(struct wait_builder *builder);
