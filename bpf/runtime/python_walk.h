// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The state of the CPython reader, and how it appends markers and frames to a sample. */
#pragma once

#include "lib/sections.h"
#include "python_arch.h"

enum {
	PYTHON_MAX_ITERATIONS = 8192,
	PYTHON_MAX_MARKER_OFFSET = MAX_RUNTIME_DATA_SIZE - 8,
	/* Leaves space for markers after the last frame. */
	PYTHON_MAX_FRAME_OFFSET = MAX_RUNTIME_DATA_SIZE - sizeof(struct python_frame) - 32,
	PYTHON_MAX_FRAME_LISTS = 8,
	/* An offset is one byte, so the verifier needs no further check of it. */
	PYTHON_OBJECT_BUFFER_SIZE = 256 + 8,
};

struct python_frame_list {
	__u64 marker;
	__u64 first_frame;
};

struct python_walk {
	struct python_settings python;
	__u64 thread_pointer;
	__u64 thread;
	__u64 next_frame;
	__u64 root_frame;
	__u64 last_entry_frame;
	__u64 is_too_deep;
	__u64 size;   /* of the data so far */
	__u64 cursor; /* the next frame whose code may be copied */
	__u64 word;
	__u64 salt;
	__u64 last_code;
	__u64 last_check;
	__u64 last_file;
	__u64 last_file_hash;
	struct {
		__u64 address;
		__u64 remaining_size;
		__u64 hash;
		struct python_lines_chunk chunk;
	} lines;
	/* The search for thread states: */
	__u64 dtv;
	__u64 interpreter;
	__u64 candidate;
	__u64 list_count;
	__u64 list_index;
	struct python_frame_list lists[PYTHON_MAX_FRAME_LISTS];
	struct {
		__u64 running_frame; /* the outermost frame of the running task */
		__u64 task;	     /* whose awaiter is next */
		__u64 coroutine;     /* whose frame is next */
		__u64 list_head;
		__u64 list_node;
		__u64 count;
		__u64 stride;
		__u64 skipped_count; /* before the next selected task */
		__u64 stack_top[2];
	} tasks;
	struct python_object object;
	struct python_text_suffix text_end;
	__u64 keys[PYTHON_KEY_WORDS];
	__u64 parts[PYTHON_PARTS];
	__u8 frame[PYTHON_OBJECT_BUFFER_SIZE];
	__u8 code[PYTHON_OBJECT_BUFFER_SIZE];
};

struct python_job {
	struct task_struct *remote;
	struct python_walk *walk;
	__u8 *data;
};

/* Returns 0 if the read fails. */
static __always_inline __u64 python_read_word(const struct python_job *job, __u64 address)
{
	read_user(job->remote, &job->walk->word, sizeof(__u64), address);
	return job->walk->word;
}

static __always_inline void append_python_marker(const struct python_job *job, __u64 marker)
{
	struct python_walk *walk = job->walk;
	__u64 offset = clamp_to_limit(walk->size, PYTHON_MAX_MARKER_OFFSET);

	*(__u64 *)(job->data + offset) = marker;
	walk->size = offset + 8;
}

static __noinline __u64 hash_python_text(const struct python_job *job, __u64 address)
{
	struct python_walk *walk = job->walk;

	read_user(job->remote, &walk->object, sizeof(walk->object), address);

	__u64 size = python_get_text_size(&walk->python.layout, &walk->object);
	__u64 end = address + python_get_text_start(&walk->python.layout, &walk->object) + size;
	__u64 suffix_size = clamp_to_limit(size, sizeof(walk->text_end));

	walk->text_end = (struct python_text_suffix){0};
	read_user(job->remote, &walk->text_end, suffix_size, end - suffix_size);
	return python_hash_text(size, &walk->text_end);
}

static long hash_python_lines_chunk(__u32 iteration, struct python_job *job)
{
	struct python_walk *walk = job->walk;
	__u64 size = clamp_to_limit(walk->lines.remaining_size, sizeof(walk->lines.chunk));

	walk->lines.chunk = (struct python_lines_chunk){};
	read_user(job->remote, &walk->lines.chunk, size, walk->lines.address);
	walk->lines.hash = python_hash_lines_chunk(walk->lines.hash, &walk->lines.chunk);
	walk->lines.address += size;
	walk->lines.remaining_size -= size;
	return walk->lines.remaining_size ? LOOP_CONTINUE : LOOP_BREAK;
}

/* Identifies walk->code by its content, for the versions whose code objects have no number. */
static __always_inline __u64 hash_python_code_content(const struct python_job *job)
{
	struct python_walk *walk = job->walk;
	const struct python_layout *layout = &walk->python.layout;
	__u64 file = PYTHON_FIELD(__u64, walk->code, layout->code_file);
	__u64 lines = PYTHON_FIELD(__u64, walk->code, layout->code_lines);
	struct python_job chunks = *job;

	if (file != walk->last_file) {
		walk->last_file = file;
		walk->last_file_hash = hash_python_text(job, file);
	}
	walk->lines.hash =
		hash_python_text(job, PYTHON_FIELD(__u64, walk->code, layout->code_name));
	walk->lines.address = lines + PYTHON_BYTES_START;
	walk->lines.remaining_size =
		python_read_word(job, lines + offsetof(struct python_object, length));
	bpf_loop(PYTHON_MAX_PART_SIZE / sizeof(walk->lines.chunk), hash_python_lines_chunk, &chunks,
		 0);
	return walk->lines.hash;
}

/*
 * Sets walk->last_check. Returns false if `code` is not the address of a code object. A constant
 * `may_lack_version` of false keeps the verifier from checking the hash functions again.
 */
static __always_inline bool check_python_code(const struct python_job *job, __u64 code,
					      bool may_lack_version)
{
	struct python_walk *walk = job->walk;
	const struct python_layout *layout = &walk->python.layout;

	read_user(job->remote, walk->code, PYTHON_CODE_HEAD_SIZE, code + layout->object_prefix);

	__u64 type = ((struct python_object *)walk->code)->type;

	if (!walk->python.code_type)
		walk->python.code_type = type;
	if (!type || type != walk->python.code_type)
		return false;

	__u64 identity = may_lack_version && !layout->code_version ?
				 hash_python_code_content(job) :
				 PYTHON_FIELD(__u32, walk->code, layout->code_version);

	walk->last_code = code;
	walk->last_check =
		python_compute_checksum(layout, walk->code, identity, walk->last_file_hash);
	return true;
}

/* In a free-threaded build, converts a position in a thread's copy of `code` to the original. */
static __always_inline __u32 get_python_position(const struct python_job *job, __u64 code)
{
	const struct python_layout *layout = &job->walk->python.layout;
	__u32 position = PYTHON_FIELD(__u32, job->walk->frame, layout->frame_position);
	__u64 index = PYTHON_FIELD(__u32, job->walk->frame, layout->frame_bytecode_index);

	if (!layout->frame_bytecode_index || !index)
		return position;
	code += layout->object_prefix;

	/* The array starts with its length. */
	__u64 copies = python_read_word(job, code + layout->code_bytecode_copies) + 8;

	return position - python_read_word(job, copies + index * 8) + code + layout->code_bytecode;
}

/* Appends walk->frame. Returns false if it has no code object. */
static __always_inline bool append_python_frame(const struct python_job *job, __u64 tags,
						bool may_lack_version)
{
	struct python_walk *walk = job->walk;
	__u64 code = PYTHON_FIELD(__u64, walk->frame, walk->python.layout.frame_code) &
		     ~(__u64)PYTHON_TAGS;

	if (code != walk->last_code && !check_python_code(job, code, may_lack_version))
		return false;

	__u32 position = get_python_position(job, code);

	*(struct python_frame *)(job->data + clamp_to_limit(walk->size, PYTHON_MAX_FRAME_OFFSET)) =
		(struct python_frame){code | tags, walk->last_check, position};
	walk->size += sizeof(struct python_frame);
	return true;
}
