/* The I/O worker job that does all I/O for one process with generated code. */
#pragma once

#include "base/error.h"
#include "runtime/jit_map/name_file.h"
#include "runtime/jit_map/target.h"

enum { JITDUMP, PERF_MAP, NAME_FILE_COUNT }; /* in order of preference */

/* An executable mapping of a jitdump file, by which a JIT advertises the file. */
struct jitdump_marker {
	uint64_t start;
	uint64_t end;
	char *path;
};

struct jit_scan_job {
	/* Set by the drain thread before each run. */
	struct time_span lifetime; /* last_ns is UINT64_MAX while the program runs */
	VECTOR(struct jitdump_marker) markers;
	bool is_last;

	bool is_unfinished; /* the job must run again */
	bool has_target;
	bool found_untrusted_file;
	struct jit_target target;
	struct name_file files[NAME_FILE_COUNT];
};

void jit_scan_job_init(struct jit_scan_job *scan, struct jit_target target);
void jit_scan_job_run(struct jit_scan_job *scan);
/* Can block. */
void jit_scan_job_deinit(struct jit_scan_job *scan);
