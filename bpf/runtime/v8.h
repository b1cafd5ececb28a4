// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Captures the SharedFunctionInfo of each JavaScript frame. The frame holds only a JSFunction,
 * which the garbage collector can move within milliseconds. User space matches the entries to its
 * own frames by frame pointer, so entries for frames that merely resemble V8's are harmless.
 */
#pragma once

#include "lib/sections.h"

enum {
	V8_FP_REGISTER = 6, /* user space enables this code only on x86-64 */
	V8_MAX_FRAME_COUNT = (MAX_RUNTIME_DATA_SIZE - sizeof(struct v8_sample)) /
			     sizeof(struct v8_captured_frame),
	V8_MAX_ITERATIONS = 4096,
	V8_MAX_SCANNED_CHUNKS = 512,
	V8_CHUNK_WORDS = 32,
	V8_MAX_FRAME_MARKER = 128,
	V8_MAX_EXIT_FRAME_SIZE = 4096,
};

struct v8_frame_record {
	__u64 function;
	__u64 context; /* or a frame type marker */
	__u64 caller_fp;
	__u64 return_address;
};

struct v8_walk {
	struct v8_settings offsets;
	__u64 fp; /* while scanning, the address of the next chunk */
	__u64 pc;
	__u64 stack_top;
	__u64 is_scanning;
	__u64 scanned_chunk_count;
	__u64 frame_count;
	__u64 script;
	__u64 script_id;
	struct v8_frame_record record;
	__u64 words[V8_CHUNK_WORDS];
	/* An offset is one byte, so the verifier needs no further check of it. */
	__u8 shared_info[256 + 8];
};

struct v8_job {
	struct task_struct *remote;
	struct v8_walk *walk;
	struct v8_sample *sample;
};

static __always_inline struct v8_code_fingerprint v8_read_fingerprint(const struct v8_job *job,
								      __u64 pc)
{
	__u64 *words = job->walk->words;

	read_user(job->remote, words, 2 * V8_CODE_CONTEXT_SIZE, pc - V8_CODE_CONTEXT_SIZE);
	return (struct v8_code_fingerprint){pc, v8_hash_words(words[0], words[1])};
}

static __always_inline void v8_capture_frame(const struct v8_job *job)
{
	struct v8_walk *walk = job->walk;
	const struct v8_settings *offsets = &walk->offsets;
	struct v8_captured_frame *frame =
		&job->sample->frames[clamp_to_limit(walk->frame_count, V8_MAX_FRAME_COUNT - 1)];

	read_user(job->remote, &frame->shared_info, sizeof(frame->shared_info),
		  walk->record.function - V8_HEAP_OBJECT_TAG + offsets->function_shared);
	if (read_user(job->remote, walk->shared_info, V8_SHARED_INFO_SIZE,
		      frame->shared_info - V8_HEAP_OBJECT_TAG))
		return;

	__u64 script = *(__u64 *)(walk->shared_info + offsets->shared_script);

	if (script != walk->script) {
		walk->script = script;
		read_user(job->remote, &walk->script_id, sizeof(walk->script_id),
			  script - V8_HEAP_OBJECT_TAG + V8_SCRIPT_ID_OFFSET);
	}
	frame->identity = v8_compute_identity(
		walk->script_id, *(__u32 *)(walk->shared_info + offsets->shared_literal_id),
		*(__u64 *)(walk->shared_info + offsets->shared_length));
	frame->fp = walk->fp;
	frame->code = v8_read_fingerprint(job, walk->pc);
	walk->frame_count++;
}

/* An exit frame has its own stack pointer and a type marker just below its frame pointer. */
static long v8_match_exit_frame(__u32 iteration, struct v8_job *job)
{
	struct v8_walk *walk = job->walk;
	const __u64 *words = &walk->words[clamp_to_limit(iteration, V8_CHUNK_WORDS - 2)];

	walk->fp += 8;
	if (walk->fp - words[0] > V8_MAX_EXIT_FRAME_SIZE || words[1] - 1 >= V8_MAX_FRAME_MARKER)
		return LOOP_CONTINUE;
	walk->fp += 8;
	walk->is_scanning = false;
	return LOOP_BREAK;
}

/* Native code without frame pointers breaks the chain, which resumes at V8's next exit frame. */
static __always_inline long v8_scan_chunk(const struct v8_job *job)
{
	struct v8_walk *walk = job->walk;
	struct v8_job chunk_job = *job;

	if (walk->fp >= walk->stack_top || walk->scanned_chunk_count++ >= V8_MAX_SCANNED_CHUNKS ||
	    read_user(job->remote, walk->words, sizeof(walk->words), walk->fp))
		return LOOP_BREAK;
	bpf_loop(V8_CHUNK_WORDS - 1, v8_match_exit_frame, &chunk_job, 0);
	return LOOP_CONTINUE;
}

/* Moves to the frame at `fp`, or starts a scan at `minimum` if `fp` is not a frame pointer. */
static __always_inline void v8_advance(struct v8_walk *walk, __u64 fp, __u64 minimum)
{
	walk->is_scanning = fp < minimum || fp >= walk->stack_top;
	walk->fp = walk->is_scanning ? minimum : fp;
}

static long v8_visit_frame(__u32 iteration, struct v8_job *job)
{
	struct v8_walk *walk = job->walk;
	struct v8_frame_record *record = &walk->record;

	if (walk->is_scanning)
		return v8_scan_chunk(job);
	if (walk->frame_count >= V8_MAX_FRAME_COUNT ||
	    read_user(job->remote, record, sizeof(*record), walk->fp - 16))
		return LOOP_BREAK;
	if (v8_is_heap_object(record->context) && v8_is_heap_object(record->function))
		v8_capture_frame(job);
	walk->pc = record->return_address;
	v8_advance(walk, record->caller_fp, walk->fp + 16);
	return LOOP_CONTINUE;
}

static __always_inline void capture_v8_frames(const struct sampled_task *sampled,
					      const struct v8_settings *offsets)
{
	struct sample_scratch *scratch = sampled->scratch;
	/* The stack is copied later, so that buffer is free. */
	struct v8_walk *walk = (void *)scratch->copy.page_buffer;

	static_assert(sizeof(*walk) <= sizeof(scratch->copy.page_buffer), "the walk must fit");
	if (!(settings.optional_readers & READER_V8) || !offsets->function_shared)
		return;

	struct v8_job job = {sampled->remote, walk,
			     reserve_section(scratch, MAX_RUNTIME_DATA_SIZE)};
	__u64 sp = scratch->record.registers[SP_REGISTER];

	if (!job.sample)
		return;
	walk->offsets = *offsets;
	walk->pc = scratch->record.registers[PC_REGISTER];
	/* Either bound lies below `sp` on some threads, and then wraps around. */
	walk->stack_top = sp + MIN(MIN(scratch->record.initial_sp - sp,
				       scratch->runtime_input.thread_pointer - sp),
				   MAX_STACK_SIZE);
	walk->scanned_chunk_count = walk->frame_count = walk->script = walk->script_id = 0;
	read_user(sampled->remote, walk->words, sizeof(__u64), sp);
	job.sample->stack_top = v8_read_fingerprint(&job, walk->words[0]);
	v8_advance(walk, scratch->record.registers[V8_FP_REGISTER], sp);
	bpf_loop(V8_MAX_ITERATIONS, v8_visit_frame, &job, 0);
	if (walk->frame_count)
		commit_section(
			scratch, job.sample,
			(struct section_header){.type = SECTION_V8,
						.size = sizeof(struct v8_sample) +
							walk->frame_count *
								sizeof(struct v8_captured_frame)});
}
