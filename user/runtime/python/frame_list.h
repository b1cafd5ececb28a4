/* Parses the markers and frames of a SECTION_PYTHON. */
#pragma once

#include "abi/python.h"
#include "abi/sample_section.h"
#include "base/reader.h"

struct python_section {
	const struct python_sample *head; /* nullptr if the section is absent */
	struct reader items;
	struct reader code_copies;
};

struct python_item {
	bool is_marker;
	enum python_marker marker;
	uint64_t value;		   /* of a marker */
	struct python_frame frame; /* otherwise */
};

struct python_frame_list {
	struct python_item start; /* its marker */
	struct reader items;	  /* up to the next list */
};

struct python_section python_split_section(struct section_view section);
/* Both functions return false at the end of `items`. */
bool python_read_item(struct reader *items, struct python_item *out);
bool python_read_frame_list(struct reader *items, struct python_frame_list *out);
