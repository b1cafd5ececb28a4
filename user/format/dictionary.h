/*
 * The tables common to the export formats. They hold only entries that written samples use, with
 * every string escaped. Ids are dense from 1, and 0 is "none". Zero-initialize, then set `profile`.
 */
#pragma once

#include "base/buffer.h"
#include "format/function_identity.h"
#include "profile/calls.h"

typedef uint32_t text_id;

struct dictionary_mapping {
	text_id path;
	text_id build_id; /* in hexadecimal */
	/* The page-aligned range of ELF addresses that contains all locations. */
	uint64_t start;
	uint64_t limit;
	uint64_t file_offset;
	uint32_t location_count;
	bool has_lines;
};

struct dictionary_function {
	text_id name;
	text_id file;
	uint32_t mapping;
	uint32_t kind; /* enum frame_kind */
};

struct dictionary_line {
	uint32_t function;
	uint32_t line;
};

struct dictionary_location {
	const struct frame *frame;
	uint32_t mapping;
	uint32_t first_line; /* index into lines, where the outermost function comes first */
	uint32_t line_count;
};

struct dictionary {
	const struct profile *profile;
	/* If set, an ambiguous function name gets its qualifier: "helper [a.c]". */
	const struct function_identities *identities;
	struct intern_table texts;
	struct intern_table functions;
	VECTOR(struct dictionary_mapping) mappings;   /* by id - 1 */
	VECTOR(struct dictionary_location) locations; /* by id - 1 */
	VECTOR(struct dictionary_line) lines;

	VECTOR(text_id) text_of_string;
	VECTOR(uint32_t) mapping_of_module;
	VECTOR(uint32_t) location_of_frame;
	VECTOR(uint32_t) stack;
	struct buffer scratch;
};

void dictionary_release(struct dictionary *dictionary);

text_id dictionary_add_text(struct dictionary *dictionary, const char *text);
text_id dictionary_add_string(struct dictionary *dictionary, string_id string);
uint32_t dictionary_add_new_location(struct dictionary *dictionary, frame_id frame);
/* Returns the depth. `*locations` holds ids from leaf to root, valid until the next call. */
size_t dictionary_add_stack(struct dictionary *dictionary, stack_id id, uint32_t **locations);

static inline uint32_t dictionary_add_location(struct dictionary *dictionary, frame_id frame)
{
	uint32_t location = *vector_get_or_extend(&dictionary->location_of_frame, frame);

	return location ? location : dictionary_add_new_location(dictionary, frame);
}

/* Not const, because protobuf-c's fields are not. */
static inline char *dictionary_get_text(const struct dictionary *dictionary, text_id id)
{
	return (char *)intern_get_key(&dictionary->texts, id);
}

static inline const struct dictionary_function *dictionary_get_function(
	const struct dictionary *dictionary, uint32_t id)
{
	return intern_get_key(&dictionary->functions, id);
}

/* location->mapping must not be 0. */
static inline const struct dictionary_mapping *dictionary_get_mapping(
	const struct dictionary *dictionary, const struct dictionary_location *location)
{
	return &dictionary->mappings.items[location->mapping - 1];
}

static inline text_id dictionary_add_file_name(struct dictionary *dictionary,
					       const struct dictionary_mapping *mapping)
{
	return dictionary_add_text(dictionary,
				   basename(dictionary_get_text(dictionary, mapping->path)));
}

/* Index 0 is the innermost, as pprof and OpenTelemetry count. */
static inline struct dictionary_line dictionary_get_inner_line(
	const struct dictionary *dictionary, const struct dictionary_location *location,
	size_t index)
{
	return dictionary->lines.items[location->first_line + location->line_count - 1 - index];
}

/* Returns whether frame->address is an ELF address in a mapped file. */
static inline bool frame_is_in_file(const struct frame *frame)
{
	return frame->kind == FRAME_NATIVE && frame->module;
}

/* Returns the offset of a frame in a file from that file's load address. */
uint64_t frame_get_image_offset(const struct profile *profile, const struct frame *frame);

/* Returns the first 8 bytes of the MD5, big-endian: Chromium's and quipper's name hash. */
uint64_t compute_md5_prefix(const char *name);
