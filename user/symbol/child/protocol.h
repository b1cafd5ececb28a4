/*
 * The protocol between the line service and its child, over a SOCK_SEQPACKET socket. The child
 * sends one result for each query, in order.
 */
#pragma once

#include "base/message.h"
#include "elf/elf_file.h"

#define CHILD_COMMAND "read-dwarf"
#define CHILD_FETCH_ARGUMENT "--debuginfod"

enum {
	CHILD_SOCKET_FD = 3,
	CHILD_PARENT_DEATH_FD = 4, /* the parent holds it open and never writes */
	MAX_REQUEST_QUERIES = 1024,
	MAX_REPLY_SIZE = 64 << 10,
	MAX_REPLY_STRING = 4200,
	MAX_REPLY_STRINGS_SIZE = 4 << 20, /* between two resets, with a NUL each */
};

struct query {
	uint64_t address;
	uint32_t include_lines;
	uint32_t include_name;
};

/*
 * The first request for a file carries its descriptors, if any: the file with DWARF or symbols,
 * then the supplement. A request without queries closes the file, and is acknowledged with one
 * empty result.
 */
struct request {
	uint32_t file;
	uint32_t count;
	struct build_id build_id;
	/* The size and mtime of the first descriptor's file at the time of its verification. */
	int64_t size;
	struct timespec modified;
	struct query queries[MAX_REQUEST_QUERIES]; /* only count are sent */
};

/* A reply is a sequence of records, each a reply_kind byte followed by its content. */
enum reply_kind {
	REPLY_STRING,	   /* NUL-terminated; strings are numbered from 1, and 0 is "" */
	REPLY_RESET,	   /* string numbering restarts at 1 */
	REPLY_RESULT,	   /* a 32-bit count, then count struct source_line with string numbers */
	REPLY_FATAL_ERROR, /* NUL-terminated: why the child failed to initialize */
	REPLY_WARNING,	   /* NUL-terminated: why the next result's file has incomplete data */
};
