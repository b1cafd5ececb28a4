/* The interned data of one sequence being read: its ids, as ids of the model. */
#pragma once

#include "format/perfetto/decoder.h"
#include "format/perfetto/schema.h"

/* The result for an iid that is undefined, or whose definition was invalid. */
#define UNKNOWN_ID UINT32_MAX

/* A zeroed table_reader is empty. */
struct table_reader {
	struct read_table {
		VECTOR(uint32_t) ids; /* by iid: the model's id plus 1 */
		size_t defined_count;
	} tables[TABLE_COUNT];
	VECTOR(uint64_t) function_starts; /* by name's iid */
	bool has_full_command_lines;	  /* as in struct recording */
};

/*
 * Adds a packet's interned data to the tables and the profile. An entry may refer only to those
 * before it. Returns nullptr, or a static error message.
 */
const char *table_reader_add(struct table_reader *reader, struct profile *profile,
			     struct decoder *decoder, ProtobufCBinaryData data);
void table_reader_clear(struct table_reader *reader);

/* Returns the model's id for `iid`: 0 if `iid` is 0, UNKNOWN_ID if it is undefined. */
static inline uint32_t table_reader_find(const struct table_reader *reader, enum table table,
					 uint64_t iid)
{
	if (!iid)
		return 0;
	return iid < reader->tables[table].ids.count ? reader->tables[table].ids.items[iid] - 1 :
						       UNKNOWN_ID;
}

static inline bool is_known_id(uint32_t id)
{
	return id && id != UNKNOWN_ID;
}
