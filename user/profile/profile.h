/*
 * The model's tables. Everything is interned by value and named by a dense id from 1; 0 is "none".
 * A source (a recording or the trace reader) fills them, and sends events that refer to them.
 * Ids and pointers stay valid until profile_clear(). One thread uses a profile at a time.
 */
#pragma once

#include "base/intern.h"
#include "base/scope.h"

typedef uint32_t string_id;
typedef uint32_t module_id;
typedef uint32_t frame_id;
typedef uint32_t stack_id;
typedef uint32_t process_id;
typedef uint32_t thread_id;
typedef uint32_t activities_id;
typedef uint32_t label_set_id;
typedef uint32_t related_id;

/* The structures below are hashed as bytes, so none has padding. */

/* A mapped file, the vDSO ("[vdso]"), the kernel ("kernel") or a kernel module ("[ext4]"). */
struct module {
	string_id path;
	string_id build_id;   /* raw bytes */
	uint64_t identity;    /* distinguishes files that share a path and lack a build id */
	uint64_t file_offset; /* of the executable segment, rounded down to a page */
	uint64_t load_bias;   /* that segment's p_vaddr - p_offset */
};

enum frame_kind {
	FRAME_NATIVE,
	FRAME_KERNEL,
	FRAME_INTERPRETED,
	FRAME_JIT,
	FRAME_MARKER, /* no code: [truncated], [lost] */
};

struct frame {
	/*
	 * Native: the ELF address, less 1 in a caller so that it lies inside the call. Kernel: the
	 * offset in the function. JIT: a number, if its name may come late. Otherwise 0.
	 */
	uint64_t address;
	uint64_t function_start; /* native: an ELF address, equal to address if unknown; else 0 */
	module_id module;	 /* "[jit]" for generated code; 0 if interpreted, or a marker */
	string_id name;		 /* demangled; never 0 */
	string_id file;		 /* set by runtimes only; DWARF file names are in source lines */
	uint32_t line;
	uint32_t kind;	  /* enum frame_kind */
	uint32_t unnamed; /* 1 if name is a placeholder such as "libc.so.6+0x271d0" */
};

/* The source location of an address within one function, inlined or not. */
struct source_line {
	string_id function; /* demangled; 0 in the outermost, which uses the frame's name */
	string_id file;
	uint32_t line;
};

/*
 * One program run by one pid: fork and exec each start a process. Entries with the same pid and
 * start_ns are one process, whose cgroup or name changed.
 */
struct process {
	uint64_t start_ns;
	uint32_t pid;
	uint32_t parent_pid;
	uint32_t uid;
	string_id name;
	string_id command_line; /* arguments with a NUL between them; 0 if left out */
	string_id cgroup;	/* path from the hierarchy's root */
};

/* A thread under one name. Entries with the same process and tid are one thread, renamed. */
struct thread {
	process_id process;
	uint32_t tid;
	string_id name;
};

enum { MAX_ACTIVITIES = 32 };

/* The activities that a process has set through annotate.h. */
struct activities {
	uint32_t bits;			 /* the process's own numbering; never 0 */
	string_id names[MAX_ACTIVITIES]; /* by bit; 0 where the bit is clear */
};

struct sample_label {
	string_id key;
	string_id text; /* 0 if the value is `number` */
	string_id unit; /* of number; may be 0 */
	uint32_t padding;
	int64_t number;
};

struct label_set {
	const struct sample_label *labels; /* sorted by key */
	size_t count;
};

/* A second thread and stack in a sample, such as the waker of a wait. Either may be 0. */
struct related {
	thread_id thread;
	stack_id stack;
};

struct stack {
	const frame_id *frames; /* root first */
	size_t depth;
};

struct source_lines {
	const struct source_line *lines; /* outermost first; all but the first are inlined */
	size_t count;
};

struct profile {
	struct intern_table strings;
	struct intern_table modules;
	struct intern_table frames;
	struct intern_table stacks;
	struct intern_table processes;
	struct intern_table threads;
	struct intern_table activities;
	struct intern_table label_sets;
	struct intern_table related;
	struct intern_table line_lists;
	struct intern_table addresses_with_lines;
	VECTOR(uint32_t) line_list_of_address;
};

#define TRUNCATED_FRAME_NAME "[truncated]"
#define LOST_FRAME_NAME "[lost]"

struct profile *profile_create(void);
void profile_destroy(struct profile *profile);
DEFINE_SCOPED(profile)
void profile_clear(struct profile *profile);
size_t profile_get_memory(const struct profile *profile);

/* Strings are arbitrary bytes. Escape them with base/text.h for display. */
static inline string_id profile_add_bytes(struct profile *profile, const void *bytes, size_t size)
{
	return intern_add(&profile->strings, bytes, size);
}

static inline string_id profile_add_string(struct profile *profile, const char *text)
{
	return profile_add_bytes(profile, text, strlen(text));
}

/* Returns "" if `id` is 0. */
static inline const char *profile_get_string(const struct profile *profile, string_id id)
{
	return intern_get_key(&profile->strings, id);
}

static inline size_t profile_get_string_size(const struct profile *profile, string_id id)
{
	return intern_get_key_size(&profile->strings, id);
}

/* Defines profile_add_TYPE() and profile_get_TYPE(), which returns a zeroed entry for id 0. */
#define DEFINE_PROFILE_TABLE(type, table)                                                  \
	static inline uint32_t profile_add_##type(struct profile *profile,                 \
						  const struct type *entry)                \
	{                                                                                  \
		return intern_add(&profile->table, entry, sizeof(*entry));                 \
	}                                                                                  \
	static inline const struct type *profile_get_##type(const struct profile *profile, \
							    uint32_t id)                   \
	{                                                                                  \
		static const struct type none;                                             \
		return id ? intern_get_key(&profile->table, id) : &none;                   \
	}

DEFINE_PROFILE_TABLE(module, modules)
DEFINE_PROFILE_TABLE(frame, frames)
DEFINE_PROFILE_TABLE(process, processes)
DEFINE_PROFILE_TABLE(thread, threads)
DEFINE_PROFILE_TABLE(activities, activities)
DEFINE_PROFILE_TABLE(related, related)

/* Sorts labels in place. Returns 0 if count is 0. */
label_set_id profile_add_label_set(struct profile *profile, struct sample_label *labels,
				   size_t count);

static inline struct label_set profile_get_label_set(const struct profile *profile, label_set_id id)
{
	return (struct label_set){id ? intern_get_key(&profile->label_sets, id) : nullptr,
				  intern_get_key_size(&profile->label_sets, id) /
					  sizeof(struct sample_label)};
}

static inline stack_id profile_add_stack(struct profile *profile, const frame_id *frames,
					 size_t depth)
{
	return intern_add(&profile->stacks, frames, depth * sizeof(*frames));
}

static inline struct stack profile_get_stack(const struct profile *profile, stack_id id)
{
	return (struct stack){intern_get_key(&profile->stacks, id),
			      intern_get_key_size(&profile->stacks, id) / sizeof(frame_id)};
}

frame_id profile_add_marker(struct profile *profile, const char *name);

/* Lines arrive after their frames, so a non-streaming sink looks them up at EVENT_FINISH. */
void profile_set_lines(struct profile *profile, module_id module, uint64_t address,
		       struct source_lines lines);
struct source_lines profile_get_lines(const struct profile *profile, module_id module,
				      uint64_t address);
