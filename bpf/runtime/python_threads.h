// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Finds the sampled thread's PyThreadState in each interpreter, whether or not it holds the GIL. */
#pragma once

#include "runtime/python_walk.h"

enum { PYTHON_MAX_TLS_MODULES = 128, PYTHON_TLS_WORDS = 16, PYTHON_MAX_SEARCHED_STATES = 2048 };

static __always_inline bool is_own_python_thread(const struct python_job *job, __u64 state)
{
	const struct python_walk *walk = job->walk;

	return state >= COPY_PAGE_SIZE &&
	       walk->thread_pointer - python_read_word(job, state + walk->python.layout.thread_id) <
		       PYTHON_THREAD_ID_MAX_DISTANCE;
}

/* Before 3.15, CPython keeps the thread's state under a pthread key. */
static long try_python_key(__u32 index, struct python_job *job)
{
	struct python_walk *walk = job->walk;
	__u64 value = walk->keys[clamp_to_limit(index, PYTHON_KEY_WORDS - 1)];

	if (!is_own_python_thread(job, value))
		return LOOP_CONTINUE;
	walk->thread = value;
	return LOOP_BREAK;
}

/* The variable is not exported, so the start of each module's thread-local block is searched. */
static long try_python_tls_module(__u32 index, struct python_job *job)
{
	struct python_walk *walk = job->walk;
	bool is_musl = walk->python.keys_are_indirect;
	__u64 block = python_read_word(job, walk->dtv + (index + 1) * (is_musl ? 8 : 16));
	struct python_job words = *job;

	/* glibc stores -1 for a block that the thread has not used, and 0 after the last. */
	if (!block)
		return LOOP_BREAK;
	if (block != -1ULL && !read_user(job->remote, walk->keys, PYTHON_TLS_WORDS * 8, block))
		bpf_loop(PYTHON_TLS_WORDS, try_python_key, &words, 0);
	return walk->thread ? LOOP_BREAK : LOOP_CONTINUE;
}

static __always_inline void find_python_thread(struct python_job *job)
{
	struct python_walk *walk = job->walk;
	bool is_musl = walk->python.keys_are_indirect;
	__u64 keys = walk->thread_pointer + walk->python.keys_offset;

	walk->thread = 0;
	if (walk->python.layout.minor >= PYTHON_FIRST_MINOR_WITHOUT_KEY) {
		walk->dtv = python_read_word(
			job, walk->thread_pointer + (is_musl ? MUSL_DTV_OFFSET : GLIBC_DTV_OFFSET));
		bpf_loop(PYTHON_MAX_TLS_MODULES, try_python_tls_module, job, 0);
		return;
	}
	read_user(job->remote, walk->keys, sizeof(walk->keys),
		  is_musl ? python_read_word(job, keys) : keys);
	bpf_loop(PYTHON_KEY_WORDS, try_python_key, job, 0);
}

static __always_inline void push_python_frame_list(struct python_walk *walk,
						   enum python_marker marker, __u64 cframe,
						   __u64 first_frame)
{
	__u64 index = clamp_to_limit(walk->list_count, PYTHON_MAX_FRAME_LISTS - 1);

	walk->lists[index] =
		(struct python_frame_list){python_make_marker(marker, cframe), first_frame};
	walk->list_count = index + 1;
}

/* Returns the innermost cframe of `state`. */
static __always_inline __u64 push_python_thread_state(const struct python_job *job, __u64 state)
{
	const struct python_layout *layout = &job->walk->python.layout;
	__u64 cframe =
		layout->thread_cframe ? python_read_word(job, state + layout->thread_cframe) : 0;
	__u64 frame = python_read_word(job, layout->thread_frame ? state + layout->thread_frame :
								   cframe + layout->cframe_frame);

	push_python_frame_list(job->walk, PYTHON_THREAD_STATE, cframe, frame);
	return cframe;
}

static long try_python_thread_state(__u32 iteration, struct python_job *job)
{
	struct python_walk *walk = job->walk;
	const struct python_layout *layout = &walk->python.layout;
	__u64 state = walk->candidate;

	if (!state) {
		if (!walk->interpreter)
			return LOOP_BREAK;
		walk->candidate =
			python_read_word(job, walk->interpreter + layout->interpreter_threads);
		walk->interpreter =
			python_read_word(job, walk->interpreter + layout->interpreter_next);
		return LOOP_CONTINUE;
	}
	if (state != walk->thread && is_own_python_thread(job, state))
		push_python_thread_state(job, state);
	walk->candidate = python_read_word(job, state + PYTHON_THREAD_NEXT);
	return LOOP_CONTINUE;
}

/* Sets walk->lists. The first is that of walk->thread. */
static __always_inline void find_python_frame_lists(struct python_job *job, __u64 pc)
{
	struct python_walk *walk = job->walk;
	const struct python_layout *layout = &walk->python.layout;
	__u64 cframe = push_python_thread_state(job, walk->thread);

	/* In 3.11 and 3.12, the loop publishes its cframe before it stores the frame there. */
	if (!layout->thread_frame && pc - walk->python.loop_start < PYTHON_PROLOGUE_SIZE) {
		cframe = python_read_word(job, cframe + layout->cframe_frame + 8);
		push_python_frame_list(walk, PYTHON_CALLER_STATE, cframe,
				       python_read_word(job, cframe + layout->cframe_frame));
	}
	if (!walk->python.interpreter_list)
		return;
	walk->interpreter = python_read_word(job, walk->python.interpreter_list);
	walk->candidate = 0;
	if (python_read_word(job, walk->interpreter + layout->interpreter_next))
		bpf_loop(PYTHON_MAX_SEARCHED_STATES, try_python_thread_state, job, 0);
}
