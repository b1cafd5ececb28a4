/* The decoded tables of a pprof Profile message, and the conversion of its locations to frames. */
#pragma once

#include "format/import.h"
#include "pprof.pb-c.h"

/* The field numbers of Profile that hold messages or strings. */
enum pprof_field : uint8_t {
	PPROF_SAMPLE_TYPE = 1,
	PPROF_SAMPLE,
	PPROF_MAPPING,
	PPROF_LOCATION,
	PPROF_FUNCTION,
	PPROF_STRING,
	PPROF_PERIOD_TYPE = 11,
};

/* Entries by their `id`, which may be any number. */
struct pprof_table {
	struct intern_table ids;
	VECTOR(struct pprof_entry {
		struct reader bytes;
		ProtobufCMessage *message;
		uint32_t converted_id; /* of its module, frame or name; 0 until a sample needs it */
	}) entries;
};

/* Zero-initialize, then set `profile` and `content`. */
struct pprof_tables {
	struct profile *profile;
	struct reader content;
	Pprof__Profile *header; /* has only the types and the scalar fields */
	VECTOR(struct reader) strings;
	VECTOR(string_id) string_ids;
	VECTOR(struct reader) samples;
	struct pprof_table mappings;
	struct pprof_table locations;
	struct pprof_table functions;
	VECTOR(struct source_line) lines;
};

/* Whether `prefix` starts with fields of a Profile. */
bool pprof_tables_match(struct reader prefix);
[[nodiscard]] struct error *pprof_tables_decode(struct pprof_tables *tables);
void pprof_tables_release(struct pprof_tables *tables);

/* Below, `referrer` is the message that is being converted, whose offset is reported in errors. */

/* The caller frees `*out` with protobuf_c_message_free_unpacked(). */
[[nodiscard]] struct error *pprof_tables_unpack(const struct pprof_tables *tables,
						const ProtobufCMessageDescriptor *type,
						struct reader referrer, ProtobufCMessage **out);
[[nodiscard]] struct error *pprof_tables_get_string(struct pprof_tables *tables, int64_t index,
						    struct reader referrer, string_id *out);
[[nodiscard]] struct error *pprof_tables_get_frame(struct pprof_tables *tables,
						   uint64_t location_id, struct reader referrer,
						   frame_id *out);

static inline uint64_t pprof_tables_get_offset(const struct pprof_tables *tables,
					       struct reader part)
{
	return part.at - tables->content.at;
}
