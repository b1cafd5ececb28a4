/* Names the frames in a native_file. Everything here belongs to the output thread. */
#pragma once

#include "pipeline/id_cache.h"
#include "pipeline/native_file.h"

/* Shared by the namers of all files. */
struct native_name_cache {
	struct line_service *lines;
	struct id_cache names;	    /* of functions, by file and start address */
	struct id_cache code_sizes; /* of the first file with each path and build id */
	struct buffer text;
};

/* For when the profile's ids become invalid. */
void native_name_cache_clear_ids(struct native_name_cache *cache);
void native_name_cache_deinit(struct native_name_cache *cache);

/* Set the first three fields, and zero the others. */
struct native_namer {
	const struct native_file *file;
	struct native_name_cache *cache;
	uint32_t serial; /* of the file's code_owner */

	module_id module;
	uint32_t module_generation;
	bool is_in_line_service;
	uint32_t line_file;
};

struct frame native_namer_describe_frame(struct native_namer *namer, uint64_t address,
					 struct naming *naming);
void native_namer_deinit(struct native_namer *namer);
