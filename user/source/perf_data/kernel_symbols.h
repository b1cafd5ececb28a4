/* Names the addresses of the kernel that a perf.data file was recorded on. Thread-safe. */
#pragma once

#include <pthread.h>

#include "source/perf_data/kallsyms.h"
#include "symbol/debug_file.h"
#include "symbol/kernel_names.h"

/* A kernel module, or a BPF program or other generated code. */
struct kernel_range {
	uint64_t start;
	uint64_t size;
	char *name;
	bool is_module;
};

struct kernel_identity {
	struct build_id build_id;
	uint64_t start; /* of the image's code */
	uint64_t size;
	char reference_name[64]; /* a symbol, such as _text, that reveals the random offset */
	uint64_t reference_address;
	bool has_own_release; /* the host name and release are this machine's */
};

struct kernel_symbols {
	struct kernel_namer namer;
	const struct debug_search *search;
	pthread_mutex_t mutex;
	struct kernel_identity identity;
	VECTOR(struct kernel_range) ranges;
	/* Loaded at the first lookup: */
	bool is_loaded;
	struct kallsyms table;
	uint64_t relocation; /* recorded address minus listed address */
	struct buffer result;
};

/* Borrows `search`, whose directories may be perf's build-id caches. */
void kernel_symbols_init(struct kernel_symbols *kernel, const struct debug_search *search);
void kernel_symbols_deinit(struct kernel_symbols *kernel);
void kernel_symbols_set_identity(struct kernel_symbols *kernel,
				 const struct kernel_identity *identity);
void kernel_symbols_add_range(struct kernel_symbols *kernel, uint64_t start, uint64_t size,
			      const char *name, bool is_module);
void kernel_symbols_remove_range(struct kernel_symbols *kernel, uint64_t start);
/* Whether the recorded kernel is the build that runs here. */
bool kernel_symbols_is_running_build(struct kernel_symbols *kernel);
/* Whether an address was looked up, and no symbol table was found. Call after the last lookup. */
bool kernel_symbols_are_missing(const struct kernel_symbols *kernel);
