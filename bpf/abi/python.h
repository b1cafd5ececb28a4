/* CPython definitions shared by BPF and user space: structure layouts and sample data. */
#pragma once

#include <linux/types.h>

/*
 * Field offsets for one CPython build; 0 if the field is absent or not needed. Offsets in objects
 * exclude `object_prefix`, which makes most of them equal in free-threaded and ordinary builds.
 */
struct python_layout {
	__u16 interpreter_next;
	__u16 interpreter_threads;
	__u16 frame_locals;
	__u8 minor;	    /* not an offset: the version is 3.minor */
	__u8 object_prefix; /* the size of the fields that a free-threaded build puts first */
	__u8 thread_id;
	__u8 thread_frame; /* 0: the current frame is in the cframe */
	__u8 thread_cframe;
	__u8 cframe_frame;
	__u8 cframe_previous; /* 0: entry frames mark the calls of the evaluation loop */
	__u8 frame_previous;
	__u8 frame_code;
	__u8 frame_position;
	__u8 frame_is_entry;
	__u8 frame_owner;
	__u8 frame_bytecode_index; /* in code_bytecode_copies, which are for threads */
	__u8 entry_owner;	   /* not an offset: the minimum owner value of an entry frame */
	__u8 code_flags;
	__u8 code_first_line;
	__u8 code_version;
	__u8 code_name;
	__u8 code_file;
	__u8 code_lines;
	__u8 code_bytecode; /* 0: positions are indexes, and lines are in 3.10's format */
	__u8 code_bytecode_copies;
	__u8 text_state_shift; /* not an offset: in bits */
	__u8 ascii_start;
	__u8 unicode_start;
	__u8 padding;
};

/* What BPF needs to follow asyncio's tasks, from 3.14 on. Offsets include `object_prefix`. */
struct python_coroutine_layout {
	__u64 coroutine_type; /* the address of PyCoro_Type */
	__u64 generator_type;
	__u8 frame; /* in a coroutine or generator */
	__u8 state;
	__u8 awaiting_state; /* not an offset */
	__u8 frame_stack_pointer;
	__u8 padding[4];
};

struct python_task_layout {
	__u16 thread_running_task;
	__u16 thread_task_list;
	__u16 coroutine; /* the rest are in a task */
	__u16 list_node;
	__u16 awaiter;
	__u16 is_task;
	__u16 has_many_awaiters;
	__u16 padding;
};

/* The same in every version. */
enum {
	PYTHON_TEXT_WIDTH_UNIT = 4,
	PYTHON_TEXT_WIDTH_MASK = 7,
	PYTHON_TEXT_IS_COMPACT = 32,
	PYTHON_TEXT_IS_ASCII = 64,
	PYTHON_BYTES_START = 32,
	PYTHON_THREAD_NEXT = 8,
	PYTHON_FRAME_HEAD_SIZE = 104, /* covers every frame field that is read */
	PYTHON_MAX_PART_SIZE = 8192,  /* for BPF */
	PYTHON_CODE_HEAD_SIZE = 144,  /* covers every code object field that is read */
};

/* The start of a str; a bytes object and a code object start with all but the last field. */
struct python_object {
	__u64 references;
	__u64 type;
	__u64 length;
	__u64 hash;
	__u64 state;
};

enum {
	PYTHON_KEY_WORDS = 96, /* words of pthread key data searched for the thread state */
	/* Exclusive upper bound on the thread pointer minus the pthread_t. */
	PYTHON_THREAD_ID_MAX_DISTANCE = 4096,
	PYTHON_FIRST_MINOR_WITHOUT_KEY = 15, /* its thread state is in a thread-local variable */
	PYTHON_PROLOGUE_SIZE = 1024,	     /* the evaluation loop links its frame within this */
};

/* Part of a process's settings; all zero unless it runs CPython. */
struct python_settings {
	__u64 code_type;	/* the address of PyCode_Type */
	__u64 interpreter_list; /* the address of _PyRuntime.interpreters.head, or 0 */
	__u64 loop_start;	/* the address of the evaluation loop */
	__s16 keys_offset;	/* from the thread pointer to the pthread_setspecific() values */
	__u8 keys_are_indirect; /* keys_offset locates a pointer to the values */
	__u8 epoch;		/* a change makes BPF copy each code object again */
	__u8 padding[4];
	struct python_layout layout;
	struct python_coroutine_layout coroutines;
	struct python_task_layout tasks;
};

/*
 * Followed by markers and frames, and then by copies of the code objects that BPF has not copied
 * before. Each copy is a python_frame and PYTHON_PARTS byte arrays; each array is preceded by its
 * size as a __u64, and is padded to 8 bytes.
 */
struct python_sample {
	__u64 code_type;	/* may be a heuristic result */
	__u64 root_argument;	/* the first local variable of the thread's outermost frame */
	__u32 frames_end;	/* from the start of this header */
	__u32 builtin_layout;	/* 0 if the layout is from the settings, or else 1 + its index */
	__u32 native_thread_id; /* in the process's pid namespace; 0 in 3.10 */
	__u32 padding;
};

/* A marker is one word, with a value. Those from PYTHON_THREAD_STATE on start a list of frames. */
enum python_marker {
	PYTHON_ENTRY_FRAME, /* its address, on the C stack */
	PYTHON_INCOMPLETE,  /* enum python_walk_status; the list's outer frames are missing */
	/* Leaf first. The value is the innermost cframe. A thread has one in each interpreter. */
	PYTHON_THREAD_STATE,
	/* The same without the innermost cframe, which may be uninitialized. */
	PYTHON_CALLER_STATE,
	/* Root first: the task that awaits the running task, or the previous awaiter. */
	PYTHON_AWAITER,
	/* Root first. The value is the number of tasks that this one was selected from. */
	PYTHON_SUSPENDED_TASK,
};

enum python_walk_status {
	PYTHON_TOO_DEEP,
	PYTHON_UNREADABLE, /* a frame was not resident, or was partly initialized */
};

enum { PYTHON_MARKER_VALUE_SHIFT = 8 };

/* A shorter sample lists the suspended tasks with a probability in proportion to its weight. */
enum { PYTHON_TASK_SCAN_INTERVAL_NS = 10000000 };

enum python_part { PYTHON_HEAD, PYTHON_NAME, PYTHON_FILE, PYTHON_LINES, PYTHON_PARTS };

enum python_tag {
	PYTHON_TAG_MARKER = 1, /* the word is not the start of a frame */
	PYTHON_TAG_CALLED_FROM_C = 2,
	PYTHON_TAG_TASK_ROOT = 4, /* the outermost frame of the running asyncio task */
	PYTHON_TAGS = 7,
};

struct python_frame {
	__u64 code;	/* its address, and enum python_tag */
	__u32 check;	/* distinguishes code objects that reuse this address */
	__u32 position; /* the low 32 bits of the frame's position field */
};

static inline __u64 python_make_marker(enum python_marker marker, __u64 value)
{
	return value << PYTHON_MARKER_VALUE_SHIFT | marker << 1 | PYTHON_TAG_MARKER;
}

#define PYTHON_FIELD(type, bytes, offset) (*(const type *)((const __u8 *)(bytes) + (offset)))

static inline __u64 python_get_text_state(const struct python_layout *layout,
					  const struct python_object *text)
{
	return text->state >> (layout->text_state_shift & 63);
}

static inline __u64 python_get_text_start(const struct python_layout *layout,
					  const struct python_object *text)
{
	return python_get_text_state(layout, text) & PYTHON_TEXT_IS_ASCII ? layout->ascii_start :
									    layout->unicode_start;
}

static inline __u64 python_get_text_width(const struct python_layout *layout,
					  const struct python_object *text)
{
	return python_get_text_state(layout, text) / PYTHON_TEXT_WIDTH_UNIT &
	       PYTHON_TEXT_WIDTH_MASK;
}

static inline __u64 python_get_text_size(const struct python_layout *layout,
					 const struct python_object *text)
{
	return text->length * python_get_text_width(layout, text);
}

/* Sets `out` to the address of each part's struct python_object. */
static inline void python_locate_parts(const struct python_layout *layout, __u64 code,
				       const void *head, __u64 out[PYTHON_PARTS])
{
	out[PYTHON_HEAD] = code;
	out[PYTHON_NAME] = PYTHON_FIELD(__u64, head, layout->code_name);
	out[PYTHON_FILE] = PYTHON_FIELD(__u64, head, layout->code_file);
	out[PYTHON_LINES] = PYTHON_FIELD(__u64, head, layout->code_lines);
	for (int part = 0; part < PYTHON_PARTS; part++)
		out[part] += layout->object_prefix;
}

static inline __u64 python_get_part_size(const struct python_layout *layout, enum python_part part,
					 const struct python_object *object)
{
	if (part == PYTHON_HEAD)
		return PYTHON_CODE_HEAD_SIZE;
	if (part == PYTHON_LINES)
		return PYTHON_BYTES_START + object->length;
	return python_get_text_start(layout, object) + python_get_text_size(layout, object);
}

static inline __u64 python_mix_hash(__u64 hash, __u64 word)
{
	hash = (hash ^ word) * 0x61c88647; /* fits in a BPF immediate */
	return hash ^ hash >> 32;
}

/*
 * Before 3.12 a code object has no version number, and its strings' addresses are also reused. The
 * checksum therefore includes each string's suffix, and the line table in chunks, padded with
 * zeros.
 */
struct python_text_suffix {
	__u64 words[8];
};

static inline __u64 python_hash_text(__u64 size, const struct python_text_suffix *end)
{
	for (unsigned i = 0; i < sizeof(end->words) / sizeof(end->words[0]); i++)
		size = python_mix_hash(size, end->words[i]);
	return size;
}

struct python_lines_chunk {
	__u64 words[32];
};

/* Mixes four words at a time, because BPF does this for each frame. */
static inline __u64 python_hash_lines_chunk(__u64 hash, const struct python_lines_chunk *chunk)
{
	for (unsigned i = 0; i < sizeof(chunk->words) / sizeof(chunk->words[0]); i += 4)
		hash = python_mix_hash(hash, chunk->words[i] + chunk->words[i + 1] * 0x2545f491 +
						     chunk->words[i + 2] * 0x4f6cdd1d +
						     chunk->words[i + 3] * 0x3c6ef373);
	return hash;
}

static inline __u32 python_compute_checksum(const struct python_layout *layout, const void *head,
					    __u64 version_or_name, __u64 file)
{
	__u64 hash = python_mix_hash(PYTHON_FIELD(__u32, head, layout->code_first_line), file);

	hash = python_mix_hash(hash, PYTHON_FIELD(__u64, head, layout->code_lines));
	hash = python_mix_hash(hash, ((const struct python_object *)head)->length);
	return python_mix_hash(hash, version_or_name);
}
