/* Parses the child's replies. A malicious file may control the child, so replies are untrusted. */
#pragma once

#include "base/reader.h"
#include "symbol/dwarf/source_map.h"

/* The strings that one child has defined. A zeroed table is empty. */
struct reply_strings {
	struct buffer text;
	VECTOR(uint32_t) offsets;
};

/* The strings are valid until the next reply_read_next(). */
struct reply {
	const char *fatal_error; /* nullptr unless REPLY_FATAL_ERROR */
	const char *warning;	 /* nullptr unless REPLY_WARNING */
	uint32_t count;
	struct source_location locations[MAX_INLINE_DEPTH];
};

/* Returns false at the end of `message`, or if it is malformed, which sets `message->failed`. */
bool reply_read_next(struct reply_strings *strings, struct reader *message, struct reply *out);
void reply_strings_release(struct reply_strings *strings);
