/* The tables that the threads of a Firefox profile share. Each is an object of columns. */
#pragma once

#include "encoding/json.h"
#include "format/batch.h"

/* Writes `"name":[...]`, and runs the last argument, which appends a value, for each index. */
#define WRITE_ARRAY(stream, name, index, length, ...)                        \
	do {                                                                 \
		buffer_append_string(&(stream)->pending, "\"" name "\":[");  \
		for (size_t index = 0; index < (length); index++) {          \
			if (index)                                           \
				buffer_append_char(&(stream)->pending, ','); \
			__VA_ARGS__;                                         \
			stream_write_if_full(stream);                        \
		}                                                            \
		buffer_append_string(&(stream)->pending, "]");               \
	} while (0)

/* WRITE_ARRAY followed by a comma. */
#define WRITE_COLUMN(stream, ...)                            \
	do {                                                 \
		WRITE_ARRAY(stream, __VA_ARGS__);            \
		buffer_append_char(&(stream)->pending, ','); \
	} while (0)

/* Ends a table, after its columns. */
static inline void firefox_end_table(struct stream *stream, size_t length)
{
	buffer_printf(&stream->pending, "\"length\":%zu}", length);
}

/* The value of meta.categories, which frames refer to. */
extern const char firefox_categories[];

/*
 * Writes the members "libs" and "shared" for the samples of `batch`. Returns each stack's index in
 * the stack table, by stack id. The caller frees the array.
 */
uint32_t *firefox_write_tables(const struct batch *batch, struct stream *stream);
