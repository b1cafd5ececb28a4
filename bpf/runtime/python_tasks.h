// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Reads the frames of suspended asyncio tasks, which are in their coroutine objects. */
#pragma once

#include "runtime/python_walk.h"

enum {
	PYTHON_MAX_TASK_STEPS = 512,
	PYTHON_MAX_LISTED_TASKS = 16384,
	PYTHON_MAX_SELECTED_TASKS = 32,
};

static __always_inline void find_running_python_task(const struct python_job *job)
{
	struct python_walk *walk = job->walk;
	const struct python_settings *python = &walk->python;

	walk->tasks.task = walk->tasks.running_frame = 0;
	if (!python->tasks.thread_running_task)
		return;
	walk->tasks.task = python_read_word(job, walk->thread + python->tasks.thread_running_task);
	if (walk->tasks.task)
		walk->tasks.running_frame =
			python_read_word(job, walk->tasks.task + python->tasks.coroutine) +
			python->coroutines.frame;
}

/* Appends the frame of walk->tasks.coroutine if it is awaiting, and moves to what it awaits. */
static __always_inline void append_python_coroutine(const struct python_job *job)
{
	struct python_walk *walk = job->walk;
	const struct python_coroutine_layout *layout = &walk->python.coroutines;
	__u64 coroutine = walk->tasks.coroutine;
	__u64 type = python_read_word(job, coroutine + walk->python.layout.object_prefix +
						   offsetof(struct python_object, type));

	walk->tasks.coroutine = 0;
	if ((type != layout->coroutine_type && type != layout->generator_type) ||
	    (__u8)python_read_word(job, coroutine + layout->state) != layout->awaiting_state)
		return;
	/* The frame may end before PYTHON_FRAME_HEAD_SIZE, at the end of a mapping. */
	read_user(job->remote, walk->frame,
		  clamp_to_limit(walk->python.layout.frame_locals, PYTHON_FRAME_HEAD_SIZE),
		  coroutine + layout->frame);
	if (!append_python_frame(job, 0, false))
		return;
	read_user(job->remote, walk->tasks.stack_top, sizeof(walk->tasks.stack_top),
		  PYTHON_FIELD(__u64, walk->frame, layout->frame_stack_pointer) -
			  sizeof(walk->tasks.stack_top));
	/* 3.15 keeps a null reference or a small index above the awaited object. */
	walk->tasks.coroutine =
		(walk->tasks.stack_top[1] >= COPY_PAGE_SIZE ? walk->tasks.stack_top[1] :
							      walk->tasks.stack_top[0]) &
		~(__u64)PYTHON_TAGS;
}

/* Returns the only task that awaits `task`, or 0. */
static __always_inline __u64 get_python_awaiter(const struct python_job *job, __u64 task)
{
	const struct python_task_layout *layout = &job->walk->python.tasks;

	if ((__u8)python_read_word(job, task + layout->has_many_awaiters))
		return 0;

	__u64 awaiter = python_read_word(job, task + layout->awaiter);

	return (__u8)python_read_word(job, awaiter + layout->is_task) == 1 ? awaiter : 0;
}

static long add_python_awaiter_frame(__u32 iteration, struct python_job *job)
{
	struct python_walk *walk = job->walk;

	if (walk->size > PYTHON_MAX_FRAME_OFFSET)
		return LOOP_BREAK;
	if (walk->tasks.coroutine) {
		append_python_coroutine(job);
		return LOOP_CONTINUE;
	}
	walk->tasks.task = get_python_awaiter(job, walk->tasks.task);
	if (!walk->tasks.task)
		return LOOP_BREAK;
	append_python_marker(job, python_make_marker(PYTHON_AWAITER, 0));
	walk->tasks.coroutine =
		python_read_word(job, walk->tasks.task + walk->python.tasks.coroutine);
	return LOOP_CONTINUE;
}

/* Returns false at the end of the thread's circular list of tasks. */
static __always_inline bool advance_python_task_list(const struct python_job *job)
{
	struct python_walk *walk = job->walk;

	walk->tasks.list_node = python_read_word(job, walk->tasks.list_node);
	return walk->tasks.list_node && walk->tasks.list_node != walk->tasks.list_head;
}

static long count_python_task(__u32 iteration, struct python_job *job)
{
	if (!advance_python_task_list(job))
		return LOOP_BREAK;
	job->walk->tasks.count++;
	return LOOP_CONTINUE;
}

static long add_suspended_python_frame(__u32 iteration, struct python_job *job)
{
	struct python_walk *walk = job->walk;
	const struct python_task_layout *layout = &walk->python.tasks;

	if (walk->size > PYTHON_MAX_FRAME_OFFSET)
		return LOOP_BREAK;
	if (walk->tasks.coroutine) {
		append_python_coroutine(job);
		return LOOP_CONTINUE;
	}
	if (!advance_python_task_list(job))
		return LOOP_BREAK;
	if (walk->tasks.skipped_count--)
		return LOOP_CONTINUE;
	walk->tasks.skipped_count = walk->tasks.stride - 1;
	append_python_marker(job, python_make_marker(PYTHON_SUSPENDED_TASK, walk->tasks.stride));
	walk->tasks.coroutine = python_read_word(job, walk->tasks.list_node - layout->list_node +
							      layout->coroutine);
	return LOOP_CONTINUE;
}

/* Lists every n-th task from a random start, so that the total for each await is unbiased. */
static __always_inline void add_suspended_python_tasks(struct python_job *job,
						       const struct sample_header *head)
{
	struct python_walk *walk = job->walk;

	/* The weight of an open wait is not known yet. */
	if (!(head->flags & SAMPLE_WAIT_IS_OPEN) &&
	    bpf_get_prandom_u32() % PYTHON_TASK_SCAN_INTERVAL_NS >= head->weight)
		return;
	walk->tasks.list_head = walk->thread + walk->python.tasks.thread_task_list;
	walk->tasks.list_node = walk->tasks.list_head;
	walk->tasks.count = walk->tasks.coroutine = 0;
	bpf_loop(PYTHON_MAX_LISTED_TASKS, count_python_task, job, 0);
	walk->tasks.list_node = walk->tasks.list_head;
	walk->tasks.stride = walk->tasks.count / PYTHON_MAX_SELECTED_TASKS + 1;
	walk->tasks.skipped_count = bpf_get_prandom_u32() % walk->tasks.stride;
	bpf_loop(PYTHON_MAX_LISTED_TASKS + PYTHON_MAX_ITERATIONS, add_suspended_python_frame, job,
		 0);
}

static __always_inline void add_python_tasks(const struct sampled_task *sampled,
					     struct python_job *job)
{
	struct python_walk *walk = job->walk;

	walk->tasks.coroutine = 0;
	if (walk->tasks.task)
		bpf_loop(PYTHON_MAX_TASK_STEPS, add_python_awaiter_frame, job, 0);

	const struct sample_header *head = &sampled->scratch->record.head;

	if (settings.records_waits && walk->python.tasks.thread_task_list &&
	    (head->flags & SAMPLE_WAIT ||
	     (settings.samples_clock && !(head->flags & SAMPLE_ALLOCATION))))
		add_suspended_python_tasks(job, head);
}
