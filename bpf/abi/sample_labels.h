/* The payload of SECTION_LABELS: key-value pairs that the sampled program has set. */
#pragma once

#include <linux/types.h>

/* Followed by the key, the value, and padding to a multiple of 8 bytes. */
struct label_record {
	__u32 key_size;
	__u32 value_size;
};

enum { MAX_SAMPLE_LABELS = 32, MAX_LABEL_TEXT_SIZE = 256, MAX_LABELS_SIZE = 3072 };
