/* What to probe, and the sites in one ELF file that it resolves to. */
#pragma once

#include "abi/probe.h"
#include "elf/elf_file.h"
#include "symbol/debug_file.h"

enum probe_kind {
	PROBE_FUNCTION, /* its first instruction */
	/* Replaces the return address, so it crashes Go and programs that throw through it. */
	PROBE_URETPROBE,
	PROBE_USDT,
	/* For the program of --latency; see call_sites.h. */
	PROBE_CALL,
	PROBE_SPAN,
	PROBE_NONLOCAL_EXITS,
};

struct probe_request {
	/* A path, or a file name such as "libc". nullptr selects every binary of the targets. */
	const char *file;
	const char *provider; /* PROBE_USDT only */
	const char *name;     /* a symbol, a demangled name or a USDT name */
	enum probe_kind kind;
	int program_fd;	      /* of a SEC("uprobe") program */
	int arguments_map_fd; /* its object's probe_arguments; 0 if it reads no arguments */
	uint16_t tag;	      /* for get_probe_tag() */
	bool is_optional;     /* finding no site is not reported */
};

struct probe_site {
	uint64_t address;	    /* ELF address */
	uint64_t semaphore_address; /* 0 if there is none */
	uint16_t role;
	struct probe_argument_list arguments;
};

typedef VECTOR(struct probe_site) probe_sites;

/* A file to search for sites. */
struct probe_file {
	const struct elf_file *elf;
	const char *path;			 /* as the targets see it */
	const struct debug_search *debug_search; /* nullptr: use no debug file */
};

/* Appends the sites of `request` in `file` to `out`. Fails if they cannot be probed safely. */
[[nodiscard]] struct error *probe_request_find_sites(const struct probe_request *request,
						     const struct probe_file *file,
						     probe_sites *out);
/* Whether `request->file` selects the binary that a target sees at `path`. */
bool probe_request_matches_path(const struct probe_request *request, const char *path);
/* Returns a new string such as "function malloc in libc". */
char *probe_request_describe(const struct probe_request *request);

/*
 * Sets the file, provider and name of `request` from "[FILE:]FUNC", or for PROBE_USDT from
 * "[FILE:]PROVIDER:NAME". They point into `text`, which is modified.
 */
[[nodiscard]] struct error *probe_request_parse(struct probe_request *request, char *text);
