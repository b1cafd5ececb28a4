/* The state and the primitives that the sections of the page's data share. */
#pragma once

#include "analysis/flame_paths.h"
#include "analysis/frame_filter.h"
#include "encoding/encoder.h"
#include "render/flame/page_data.h"

struct page_path {
	struct path path;
	uint32_t id_in_set[FRAME_SET_COUNT]; /* all 0 if it is only another path's filtered form */
	uint32_t index;			     /* on the page, shared by paths that look equal */
};

struct page_encoder {
	const struct flame_page *page;
	struct profile *profile;
	struct buffer *out;
	struct buffer text;
	VECTOR(uint32_t) number_of_string;
	uint32_t string_count;

	struct intern_table threads;
	VECTOR(thread_id) latest_of_thread; /* the entry with each thread's last name */
	VECTOR(uint32_t) number_of_thread;  /* in `threads` */

	/* page_paths.c owns the rest. */
	struct paths paths;
	struct functions functions;
	struct stack_filter filters[FRAME_SET_COUNT];
	VECTOR(struct page_path) page_paths; /* by id, from 1 */
	uint32_t path_count;		     /* on the page */
	/* Nearly every stack has one path, which is found without hashing. */
	VECTOR(uint32_t) first_id_of_stack;
	struct intern_table other_paths;
	VECTOR(uint32_t) id_of_other;
};

void page_put_signed(struct page_encoder *encoder, int64_t number);
void page_put_text(struct page_encoder *encoder, const char *bytes, size_t size);
/* Writes 0 and the text at the first use of string `id`, and its number at later uses. */
void page_put_string(struct page_encoder *encoder, string_id id);
/* Returns the thread's index on the page, and adds it if it is new. */
uint32_t page_add_thread(struct page_encoder *encoder, thread_id id);

/* Returns the id of the path. Call it before page_put_paths(). */
uint32_t page_add_path(struct page_encoder *encoder, thread_id thread, stack_id stack,
		       enum wait_kind wait);
/* Writes the functions, locations and paths, and sets the index of each path. */
void page_put_paths(struct page_encoder *encoder);
void page_paths_deinit(struct page_encoder *encoder);
/* Writes the text around the sampled lines, if the page embeds it. Follows page_put_paths(). */
void page_put_sources(struct page_encoder *encoder);

static inline uint64_t encode_zigzag(int64_t number)
{
	return (uint64_t)number << 1 ^ (uint64_t)(number >> 63);
}
