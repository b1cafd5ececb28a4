/* The optional parts of a sample. Each is a struct section_header followed by its payload. */
#pragma once

#include <linux/types.h>

/* A sample has at most one section of each type, in any order. */
enum section_type : __u16 {
	SECTION_NONE,
	SECTION_LEAF_CODE,   /* LEAF_CODE_SIZE bytes around the pc */
	SECTION_ANNOTATIONS, /* struct unspool_annotation_state */
	SECTION_GO,	     /* struct go_stacks */
	SECTION_PYTHON,	     /* struct python_sample and the data that follows it */
	SECTION_V8,	     /* struct v8_sample */
	SECTION_HOTSPOT,     /* struct hotspot_sample */
	SECTION_PHP,	     /* struct php_sample and the frames that follow it */
	SECTION_LABELS,	     /* struct label_record and its text, for each label */
	SECTION_RUBY,	     /* struct ruby_sample */
	SECTION_TYPE_COUNT,
};

enum section_flag : __u16 {
	/* The payload depends on earlier samples of its process, so it must be read in order. */
	SECTION_IS_INCREMENTAL = 1 << 0,
};

struct section_header {
	enum section_type type;
	__u16 flags; /* enum section_flag */
	__u32 size;  /* of the payload; a multiple of 8 */
};

enum {
	MAX_RUNTIME_DATA_SIZE = 24576, /* the payload limit of one section, except PHP's */
	MAX_SECTIONS_SIZE = 2 * MAX_RUNTIME_DATA_SIZE + 4096,
};

/* A section's payload, borrowed from its record. All zero if the section is absent. */
struct section_view {
	const void *bytes;
	__u32 size;
};
