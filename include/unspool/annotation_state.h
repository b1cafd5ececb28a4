/* The state that annotate.h shares with unspool. A layout change requires a new magic number. */
#pragma once

#include <linux/types.h>

#define UNSPOOL_ANNOTATION_MAGIC 0x316c6f6f70736e75ULL /* "unspool1" */

enum { UNSPOOL_MAX_ACTIVITIES = 32, UNSPOOL_ACTIVITY_NAME_SIZE = 48 };

struct unspool_annotation_state {
	__u64 magic;
	__u32 phase; /* enum unspool_phase; 0 until the program sets one */
	__u32 name_count;
	__s32 depths[UNSPOOL_MAX_ACTIVITIES]; /* begun and not yet ended */
	char names[UNSPOOL_MAX_ACTIVITIES][UNSPOOL_ACTIVITY_NAME_SIZE];
};
