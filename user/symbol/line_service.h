/*
 * Resolves inlined functions and source lines from DWARF in an unprivileged child process. The
 * child starts at the first poll after a query. Only line_service_finish() blocks. If a file
 * crashes or hangs the child, that file's queries are discarded and a new child handles the rest.
 * Files that must be downloaded use a second child. Not thread-safe.
 */
#pragma once

#include "process/io_worker_pool.h"
#include "profile/sink.h"
#include "symbol/debug_file.h"

struct line_service;

struct line_service_options {
	bool lines;	 /* false with --no-inline: only names are resolved */
	bool debuginfod; /* fetch what is missing from the servers in DEBUGINFOD_URLS */
	bool symbols;	 /* the caller reads no symbol tables: name frames from those too */
	struct io_worker_pool
		*io_worker_pool; /* closes the files; nullptr if the caller may block */
};

/* Validates --debuginfod: fails unless DEBUGINFOD_URLS is set and not empty. */
[[nodiscard]] struct error *line_service_check_servers(void);

/* Results are stored in `profile` and sent to `sink` as EVENT_SYMBOLS. Borrows both. */
struct line_service *line_service_create(const struct line_service_options *options,
					 struct profile *profile, struct sink *sink);
void line_service_destroy(struct line_service *service);
DEFINE_SCOPED(line_service)

/*
 * Registers `elf` as `module`. Borrows the arguments for the call. Returns a handle, or 0 if there
 * is no debug data to read. The handle stays valid after profile_clear().
 */
uint32_t line_service_add_file(struct line_service *service, module_id module,
			       const struct elf_file *elf, const struct debug_files *debug);
/* Closes `file` once its pending queries are resolved. */
void line_service_drop_file(struct line_service *service, uint32_t file);
/* Queues a query for `frame->address`. The result names the frame only if it is unnamed. */
void line_service_query_frame(struct line_service *service, uint32_t file,
			      const struct frame *frame);

/*
 * Sends queued queries and forwards received results to the sink, whose errors it returns. Call
 * several times a second; makes no system call if no query is pending.
 */
[[nodiscard]] struct error *line_service_poll(struct line_service *service);
/* Returns whether any query or close request is pending. */
bool line_service_is_busy(const struct line_service *service);
/* Polls until no query is pending or clock_get_time_ns() reaches `deadline_ns`. */
[[nodiscard]] struct error *line_service_finish(struct line_service *service, uint64_t deadline_ns);

struct line_service_totals {
	uint64_t unresolved_count; /* queries still pending, or discarded after a failure */
	uint64_t cpu_ns;	   /* CPU time of the child processes */
	const char *error_message; /* nullptr, or lines for the user on why debug data is missing */
};

struct line_service_totals line_service_totals(struct line_service *service);
