/* Incremental parsers for perf maps and jitdump files. */
#pragma once

#include "base/buffer.h"
#include "runtime/jit_map/code_table.h"

/* Given this many bytes, a parser always makes progress. */
enum { JIT_PARSER_CHUNK_SIZE = 1 << 20 };

/* A zero-initialized parser is at the start of a file. */
struct jit_symbol_parser {
	struct code_table table;
	/* Set by the caller before each chunk. */
	struct time_span load_time;   /* of code without a usable timestamp */
	struct time_span lifetime;    /* timestamps outside it are on some other clock */
	bool is_memory_low;	      /* if set, fingerprints are not stored */
	uint64_t monotonic_offset_ns; /* the recording clock minus CLOCK_MONOTONIC */

	uint64_t last_timestamp_ns;
	bool is_malformed; /* nothing more can be parsed */
	bool is_in_long_line;
	bool has_header;
	bool has_timestamps;
	struct buffer name;
	/* The lines of the code that is loaded next. */
	uint64_t lines_address;
	VECTOR(struct code_line) lines;
	struct buffer files;
};

/* Both return the offset of the next chunk, which may be greater than `size`. */
size_t perf_map_parse(struct jit_symbol_parser *parser, const char *data, size_t size);
size_t jitdump_parse(struct jit_symbol_parser *parser, const char *data, size_t size);

/* For the parsers: adds `code`, with V8's tier markers removed from its name. */
void jit_symbol_parser_add_code(struct jit_symbol_parser *parser, struct code_description code);
bool jit_is_v8_name(const char *name, size_t size);
void jit_symbol_parser_release(struct jit_symbol_parser *parser);
