// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Reads the control frames of the fiber that the sampled thread is running. */
#pragma once

#include "lib/sections.h"

typedef struct task_struct ruby_remote;
#define ruby_read_remote read_user
#define RUBY_FUNCTION static __always_inline

#include "abi/ruby_objects.h"

enum {
	RUBY_MAX_FRAME_COUNT =
		(MAX_RUNTIME_DATA_SIZE - sizeof(struct ruby_sample)) / sizeof(struct ruby_frame),
	RUBY_MAX_NAMES_INDEX = RUBY_MAX_FRAME_COUNT / 2,
	RUBY_COPIED_SLOT_COUNT = 8192,
	RUBY_MAX_ITERATIONS = 4096,
	RUBY_MAX_ENVIRONMENT_DEPTH = 64,
	RUBY_SEARCHED_DTV_WORDS = 128,
	RUBY_MAX_NATIVE_STACK_SIZE = 1 << 20,
	RUBY_MAX_THREAD_START_SIZE = 256 << 10, /* its first frames and thread-local storage */
	RUBY_THREAD_RACTOR = 24,
	RUBY_THREAD_VM = 32,
	RUBY_RUNNING_CONTEXT_WORDS = 4,
	/* The flags of an environment. */
	RUBY_MAGIC_MASK = 0x7fff0001,
	RUBY_MAGIC_METHOD = 0x11110001,
	RUBY_MAGIC_C_FUNCTION = 0x55550001,
	RUBY_MAGIC_C_BLOCK = 0x66660001,
	RUBY_MAGIC_DUMMY = 0x79990001,
	RUBY_MAGIC_TOP = 0x44440001,
	RUBY_ENVIRONMENT_IS_LOCAL = 0x02,
	RUBY_ENVIRONMENT_IS_FINISH = 0x20,
	RUBY_ENVIRONMENT_IS_BLOCK_METHOD = 0x40,
};

/* Hashes of the frames whose names were recently copied. */
__u32 ruby_copied_frames[RUBY_COPIED_SLOT_COUNT];

/* The start of rb_execution_context_t. Each fiber has one. */
struct ruby_context {
	__u64 stack, stack_word_count, control_frame, tag, unused[2], thread;
};

struct ruby_control_frame {
	__u64 pc, sp, iseq, self, environment;
};

/* An environment pointer is the address of `flags`. */
struct ruby_environment {
	__u64 method_or_scope, parent, flags;
};

struct ruby_walk {
	struct ruby_settings ruby;
	struct ruby_objects objects;
	__u64 dtv, tls_block;
	__u64 context_address; /* 0 until it is found */
	__u64 next_frame, stack_end;
	__u64 frame_count;
	__u64 method;
	__u64 process_hash;
	struct ruby_context context;
	struct ruby_control_frame control_frame;
	struct ruby_environment environment;
	__u64 running_contexts[RUBY_RUNNING_CONTEXT_WORDS];
};

struct ruby_job {
	struct ruby_reader reader;
	struct ruby_walk *walk;
	struct ruby_sample *sample;
};

/* Accepts the word at `slot_address` if it points to the current context of a Ruby thread. */
static __always_inline bool ruby_try_tls_slot(const struct ruby_job *job, __u64 slot_address)
{
	struct ruby_walk *walk = job->walk;
	struct ruby_context *context = &walk->context;
	__u64 address = ruby_read_word(&job->reader, slot_address);

	if (address < COPY_PAGE_SIZE ||
	    read_user(job->reader.remote, context, sizeof(*context), address))
		return false;

	__u64 stack_size = context->stack_word_count * 8;
	__u64 frames_size = context->stack + stack_size - context->control_frame;

	/* A thread and its context point to each other at the same offset, so more is checked. */
	if (stack_size >> 32 || !frames_size || frames_size > stack_size ||
	    frames_size % walk->ruby.layout.control_frame_size ||
	    ruby_read_word(&job->reader, context->thread + walk->ruby.layout.thread_context) !=
		    address)
		return false;
	job->sample->vm = ruby_read_word(&job->reader, context->thread + RUBY_THREAD_VM);
	if (job->sample->vm < COPY_PAGE_SIZE)
		return false;
	walk->context_address = address;
	return true;
}

static long ruby_search_tls_word(__u32 index, struct ruby_job *job)
{
	job->sample->tls_slot.block_offset = index * 8;
	return ruby_try_tls_slot(job, job->walk->tls_block + index * 8ULL);
}

/* Entries have two words in glibc and one in musl, so each word is tried. */
static long ruby_search_tls_block(__u32 index, struct ruby_job *job)
{
	struct ruby_walk *walk = job->walk;
	struct ruby_job block_job = *job;
	__u64 offset = (index + 1ULL) * 8;

	job->sample->tls_slot.dtv_offset = offset;
	walk->tls_block = ruby_read_word(&job->reader, walk->dtv + offset);
	if (walk->tls_block < COPY_PAGE_SIZE ||
	    read_user(job->reader.remote, &walk->objects.word, sizeof(__u64), walk->tls_block))
		return LOOP_CONTINUE;
	bpf_loop(walk->ruby.tls_size / 8, ruby_search_tls_word, &block_job, 0);
	return walk->context_address ? LOOP_BREAK : LOOP_CONTINUE;
}

/* ruby_current_ec is not exported from 3.3 on, so it is found by its value. */
static __always_inline void ruby_find_context(struct ruby_job *job, __u64 thread_pointer)
{
	struct ruby_walk *walk = job->walk;
	const struct ruby_tls_slot *slot = &walk->ruby.tls_slot;

	walk->context_address = 0;
	walk->dtv = ruby_read_word(&job->reader, thread_pointer + walk->ruby.dtv_pointer);
	job->sample->tls_slot = *slot;
	if (slot->dtv_offset)
		ruby_try_tls_slot(job, ruby_read_word(&job->reader, walk->dtv + slot->dtv_offset) +
					       slot->block_offset);
	else
		bpf_loop(RUBY_SEARCHED_DTV_WORDS, ruby_search_tls_block, job, 0);
}

static __always_inline bool ruby_read_environment(const struct ruby_job *job, __u64 pointer)
{
	struct ruby_environment *environment = &job->walk->environment;

	return !read_user(job->reader.remote, environment, sizeof(*environment), pointer - 16);
}

/* A block's method entry is in an enclosing environment. */
static long ruby_search_method(__u32 depth, struct ruby_job *job)
{
	struct ruby_walk *walk = job->walk;
	__u64 address = walk->environment.method_or_scope;
	__u64 type = ruby_read_object(&job->reader, address) & RUBY_INTERNAL_TYPE_MASK;

	if (type == RUBY_TYPE_SPECIAL_VARIABLES) {
		address = walk->objects.object.words[1];
		type = ruby_read_object(&job->reader, address) & RUBY_INTERNAL_TYPE_MASK;
	}
	if (type == RUBY_TYPE_METHOD_ENTRY) {
		walk->method = address;
		walk->objects.method = walk->objects.object;
		return LOOP_BREAK;
	}
	return walk->environment.flags & RUBY_ENVIRONMENT_IS_LOCAL ||
	       !ruby_read_environment(job, walk->environment.parent & ~3ULL);
}

/* Returns false if the frame is not consistent. `flags` are those of its environment. */
static __always_inline bool ruby_capture_frame(const struct ruby_job *job, __u64 flags)
{
	struct ruby_walk *walk = job->walk;
	struct ruby_job method_job = *job;
	bool is_c_function = (flags & RUBY_MAGIC_MASK) == RUBY_MAGIC_C_FUNCTION;
	__u64 iseq = is_c_function ? 0 : walk->control_frame.iseq;
	struct ruby_frame *frame =
		&job->sample->frames[clamp_to_limit(walk->frame_count, RUBY_MAX_FRAME_COUNT - 1)];

	walk->method = 0;
	bpf_loop(RUBY_MAX_ENVIRONMENT_DEPTH, ruby_search_method, &method_job, 0);
	if (is_c_function ? !walk->method : !iseq)
		return false;
	frame->iseq = iseq | (flags & RUBY_ENVIRONMENT_IS_FINISH ? RUBY_FRAME_IS_ENTRY : 0) |
		      (is_c_function || flags & RUBY_ENVIRONMENT_IS_BLOCK_METHOD ?
			       RUBY_FRAME_HAS_METHOD_NAME :
			       0);
	frame->method = walk->method;
	frame->checksum = ruby_compute_checksum(&job->reader, iseq, walk->method);
	frame->position = walk->control_frame.pc - walk->objects.body[RUBY_BODY_INSTRUCTIONS / 8];
	/* Before 3.3, the stores that push a frame can follow the one that makes it current. */
	if (!walk->frame_count && (flags & RUBY_MAGIC_MASK) == RUBY_MAGIC_METHOD &&
	    (!walk->method || walk->objects.definition.body != iseq))
		return false;
	return frame->checksum;
}

/* Returns the size of the string at `address`, or 0 if it was not copied to `out`. */
static __always_inline __u64 ruby_copy_text(const struct ruby_job *job, __u64 address, char *out,
					    const __u64 capacity)
{
	const struct ruby_objects *objects = &job->walk->objects;

	if (!ruby_locate_text(&job->reader, address) || objects->text_size > capacity ||
	    read_user(job->reader.remote, out, clamp_to_limit(objects->text_size, capacity),
		      objects->text_address))
		return 0;
	return objects->text_size;
}

/* For the frame that was just captured. A blocked thread may resume meanwhile, so it has none. */
static __always_inline void ruby_copy_new_names(const struct ruby_job *job)
{
	struct ruby_walk *walk = job->walk;
	const __u64 *body = walk->objects.body;
	struct ruby_frame *frame =
		&job->sample->frames[clamp_to_limit(walk->frame_count, RUBY_MAX_NAMES_INDEX)];
	struct ruby_names *names = (void *)(frame + 1);
	__u64 hash = ruby_mix_hash(ruby_mix_hash(walk->process_hash + frame->checksum, frame->iseq),
				   frame->method);
	__u32 *slot = &ruby_copied_frames[hash % RUBY_COPIED_SLOT_COUNT];

	if (job->reader.remote || walk->frame_count > RUBY_MAX_NAMES_INDEX ||
	    frame->iseq & RUBY_FRAME_HAS_METHOD_NAME || *slot == hash >> 32)
		return;
	*slot = hash >> 32;
	names->label_size =
		ruby_copy_text(job, body[RUBY_BODY_LABEL / 8], names->label, sizeof(names->label));
	names->path_size =
		ruby_copy_text(job, ruby_select_path(&job->reader, body[RUBY_BODY_PATH / 8]),
			       names->path, sizeof(names->path));
	frame->iseq |= RUBY_FRAME_HAS_NAMES;
	walk->frame_count += RUBY_NAMES_SLOT_COUNT;
}

static long ruby_visit_frame(__u32 iteration, struct ruby_job *job)
{
	struct ruby_walk *walk = job->walk;
	struct ruby_control_frame *frame = &walk->control_frame;

	if (walk->next_frame >= walk->stack_end) {
		job->sample->status = RUBY_COMPLETE;
		return LOOP_BREAK;
	}
	if (walk->frame_count >= RUBY_MAX_FRAME_COUNT)
		return LOOP_BREAK;
	read_user(job->reader.remote, frame, sizeof(*frame), walk->next_frame);
	walk->next_frame += walk->ruby.layout.control_frame_size;
	ruby_read_environment(job, frame->environment);

	__u64 flags = walk->environment.flags, magic = flags & RUBY_MAGIC_MASK;

	/* Backtraces omit these too. The last kind surrounds the initializer of an extension. */
	if (magic == RUBY_MAGIC_DUMMY || magic == RUBY_MAGIC_C_BLOCK ||
	    (magic == RUBY_MAGIC_TOP && !frame->pc))
		return LOOP_CONTINUE;
	if (flags & 1 && ruby_capture_frame(job, flags)) {
		ruby_copy_new_names(job);
		walk->frame_count++;
	} else if (iteration) {
		job->sample->status = RUBY_UNREADABLE;
		return LOOP_BREAK;
	}
	return LOOP_CONTINUE;
}

/* The flag is global, and threads that do not hold the VM lock keep running during a collection. */
static __always_inline bool ruby_is_collecting_garbage(const struct ruby_job *job)
{
	struct ruby_walk *walk = job->walk;
	const struct ruby_reader *reader = &job->reader;
	__u64 bit = walk->ruby.objspace_gc_bit;

	if (!walk->ruby.vm_objspace ||
	    !(ruby_read_word(reader,
			     ruby_read_word(reader, job->sample->vm + walk->ruby.vm_objspace) +
				     bit / 8) >>
		      bit % 8 &
	      1))
		return false;
	read_user(reader->remote, walk->running_contexts, sizeof(walk->running_contexts),
		  ruby_read_word(reader, walk->context.thread + RUBY_THREAD_RACTOR) +
			  walk->ruby.layout.ractor_running_context);
	for (int i = 0; i < RUBY_RUNNING_CONTEXT_WORDS; i++)
		if (walk->running_contexts[i] == walk->context_address)
			return true;
	return false;
}

/*
 * A fiber's VM stack lies just above its native stack, and so gives that stack's top. Before 3.3, a
 * thread's VM stack is a megabyte in the middle of its native stack, which is not copied.
 */
static __always_inline void ruby_add_window(struct sample_scratch *scratch,
					    const struct ruby_walk *walk)
{
	__u64 sp = scratch->uncovered_sp, thread_top = scratch->runtime_input.thread_pointer;
	__u64 size = walk->context.stack - sp;

	if (!sp || size > RUBY_MAX_NATIVE_STACK_SIZE || walk->context.tag - sp >= size ||
	    thread_top - sp < size)
		return;
	add_stack_window(&scratch->record, sp, walk->context.stack, 0);
	scratch->uncovered_sp =
		thread_top - walk->stack_end < RUBY_MAX_THREAD_START_SIZE ? walk->stack_end : 0;
}

static __always_inline void capture_ruby_frames(const struct sampled_task *sampled,
						const struct ruby_settings *ruby)
{
	struct sample_scratch *scratch = sampled->scratch;
	/* The stack is copied later, so that buffer is free. */
	struct ruby_walk *walk = (void *)scratch->copy.page_buffer;

	static_assert(sizeof(*walk) <= sizeof(scratch->copy.page_buffer), "the walk must fit");
	if (!(settings.optional_readers & READER_RUBY) || !ruby->layout.control_frame_size)
		return;

	struct ruby_sample *sample = reserve_section(scratch, MAX_RUNTIME_DATA_SIZE);
	struct ruby_job job = {{sampled->remote, &walk->objects}, walk, sample};

	if (!sample)
		return;
	walk->ruby = *ruby;
	walk->objects.layout = ruby->layout;
	*sample = (struct ruby_sample){.status = RUBY_TOO_DEEP};
	ruby_find_context(&job, scratch->runtime_input.thread_pointer);
	if (!walk->context_address)
		return;
	ruby_objects_clear_hashes(&walk->objects);
	walk->frame_count = 0;
	walk->process_hash = ruby_mix_hash(sampled->thread->pid, scratch->record.exec_id);
	walk->next_frame = walk->context.control_frame;
	walk->stack_end = walk->context.stack + walk->context.stack_word_count * 8;
	ruby_add_window(scratch, walk);
	sample->tag = walk->context.tag;
	sample->is_collecting_garbage = ruby_is_collecting_garbage(&job);
	bpf_loop(RUBY_MAX_ITERATIONS, ruby_visit_frame, &job, 0);
	commit_section(
		scratch, sample,
		(struct section_header){.type = SECTION_RUBY,
					.size = sizeof(*sample) +
						walk->frame_count * sizeof(struct ruby_frame)});
}
