// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Copies PHP's call frames and their names at the time of the sample. */
#pragma once

#include "lib/sections.h"

enum {
	PHP_MAX_ITERATIONS = 4096,
	PHP_MAX_NAME_SIZE = PHP_MAX_STRING_LENGTH + 1,
	PHP_MAX_NAME_OFFSET = PHP_MAX_SECTION_SIZE - PHP_MAX_NAME_SIZE,
	PHP_MAX_FRAME_OFFSET = PHP_MAX_SECTION_SIZE - sizeof(struct php_frame) -
			       PHP_NAME_COUNT * PHP_MAX_NAME_SIZE,
	PHP_NAME_SLOT_COUNT = 128,
	PHP_EXECUTABLE_SLOT_COUNT = 64,
	PHP_CALL_IS_FILE_CODE = 1 << 16,
	PHP_CALL_IS_TOP = 1 << 17,
	PHP_OPLINE_SIZE = 32,
	PHP_OPLINE_LINE_OFFSET = 24,
	PHP_GENERATOR_FRAME_OFFSET = 56,
	PHP_GENERATOR_DELEGATE_OFFSET = 152,
	/* The VM's global register variables: r14 and r15, or x27 and x28. */
	PHP_FRAME_REGISTER = PC_REGISTER == 16 ? 14 : 27,
	PHP_OPLINE_REGISTER = PHP_FRAME_REGISTER + 1,
};

/* The start of a zend_execute_data. */
struct php_call {
	__u64 opline;
	__u64 pending_call;
	__u64 return_value;
	__u64 function;
	__u64 object;
	__u32 info; /* the type of `object`, and flags */
	__u32 argument_count;
	__u64 caller;
};

struct php_walk {
	struct php_settings settings;
	__u64 next_frame;
	__u64 generator; /* the next delegator to visit before next_frame, or 0 */
	__u64 size;	 /* of the payload so far */
	__u64 frame_register;
	__u64 opline_register;
	__u64 is_at_root; /* the last frame can be the outermost */
	__u64 word;
	struct php_call call;
	struct php_frame frame;
	struct php_string_head string;
	__u64 name_addresses[4];
	/* By a hash of a string's address: that address, shifted, and the offset of its copy. */
	__u64 copied_names[PHP_NAME_SLOT_COUNT];
	/* An offset is one byte, so the verifier needs no further check of it. */
	__u8 function[256 + 16];
};

struct php_job {
	struct task_struct *remote;
	struct php_walk *walk;
	__u8 *data;
};

/* The settings of recently sampled executables, with current_frame relative to their code. */
static struct php_executable {
	__u64 dentry;
	struct php_settings settings;
} php_executables[PHP_EXECUTABLE_SLOT_COUNT];

static const __u64 php_no_copied_names[PHP_NAME_SLOT_COUNT] = {};

/* Returns 0 if the read fails. */
static __always_inline __u64 php_read_word(const struct php_job *job, __u64 address)
{
	read_user(job->remote, &job->walk->word, sizeof(__u64), address);
	return job->walk->word;
}

/* Returns the offset of a copy of the zend_string at `address`, or 0. */
static __always_inline __u64 php_copy_string(const struct php_job *job, __u64 address)
{
	struct php_walk *walk = job->walk;
	__u64 *slot = &walk->copied_names[(address * 0x61c88647 >> 24) % PHP_NAME_SLOT_COUNT];

	if (*slot >> 16 == address)
		return *slot & 0xffff;
	read_user(job->remote, &walk->string, sizeof(walk->string), address);

	__u64 offset = clamp_to_limit(walk->size, PHP_MAX_NAME_OFFSET);
	__u64 length = clamp_to_limit(walk->string.length, PHP_MAX_STRING_LENGTH);
	__u8 *copy = job->data + offset;

	if ((walk->string.type_info & PHP_TYPE_MASK) != PHP_TYPE_STRING ||
	    read_user(job->remote, copy, length, address + sizeof(walk->string)))
		return 0;
	copy[length] = '\0';
	*slot = address << 16 | offset;
	walk->size += (length + 8) & ~7ULL;
	return offset;
}

static long php_add_name(__u32 iteration, struct php_job *job)
{
	struct php_walk *walk = job->walk;
	__u64 index = clamp_to_limit(iteration, PHP_NAME_COUNT - 1);
	__u64 address = walk->name_addresses[index];

	if (!address)
		return LOOP_CONTINUE;

	__u64 offset = php_copy_string(job, address);

	walk->frame.names[index] = offset;
	if (!offset)
		walk->frame.flags |=
			index == PHP_NAME_FILE ? PHP_FRAME_LACKS_FILE : PHP_FRAME_LACKS_NAME;
	return LOOP_CONTINUE;
}

/* The running frame's opline is in a register, and is stored only by opcodes that can throw. */
static __always_inline __u32 php_read_line(const struct php_job *job)
{
	struct php_walk *walk = job->walk;
	__u64 start = *(__u64 *)(walk->function + walk->settings.function_oplines);
	__u64 size = *(__u32 *)(walk->function + walk->settings.function_opline_count) *
		     (__u64)PHP_OPLINE_SIZE;
	__u64 offset = walk->opline_register - start;

	if (walk->frame_register != walk->frame.address || offset >= size)
		offset = walk->call.opline - start;
	if (offset >= size || offset % PHP_OPLINE_SIZE)
		return 0;
	return php_read_word(job, start + offset + PHP_OPLINE_LINE_OFFSET);
}

/* Completes walk->frame and walk->name_addresses. Returns false if the frame is not shown. */
static __always_inline bool php_describe_function(const struct php_job *job)
{
	struct php_walk *walk = job->walk;
	struct php_frame *frame = &walk->frame;
	const struct php_function_head *function = (void *)walk->function;

	/* An internal function is smaller, and may end a mapping. */
	if (read_user(job->remote, walk->function, PHP_FUNCTION_SIZE, frame->function)) {
		read_user(job->remote, walk->function, sizeof(*function), frame->function);
		if (function->type != PHP_INTERNAL_FUNCTION) {
			frame->flags |= PHP_FRAME_LACKS_NAME;
			return true;
		}
	}
	/* Included or evaluated code is freed before its frame ends, which overwrites `type`. */
	if (function->type != PHP_INTERNAL_FUNCTION && function->type != PHP_USER_FUNCTION &&
	    function->type != PHP_EVAL_CODE)
		return false;
	frame->flags |= php_get_function_flags(function);
	if (function->type != PHP_INTERNAL_FUNCTION) {
		walk->name_addresses[PHP_NAME_FILE] = php_get_file(&walk->settings, function);
		frame->first_line = php_get_first_line(&walk->settings, function);
		frame->line = php_read_line(job);
	} else if (!function->name && !function->argument_info) {
		frame->flags |= PHP_FRAME_IS_FIBER_ROOT;
		return true;
	}
	frame->checksum = php_compute_checksum(function, walk->name_addresses[PHP_NAME_FILE]);
	/* The others without a name stand in for a missing constructor, or for an attribute. */
	if (!function->name)
		return walk->call.info & PHP_CALL_IS_FILE_CODE;
	walk->name_addresses[PHP_NAME_FUNCTION] = function->name;
	if (function->class_entry) {
		walk->name_addresses[PHP_NAME_CLASS] =
			php_read_word(job, function->class_entry + PHP_CLASS_NAME_OFFSET);
		if (!walk->word)
			frame->flags |= PHP_FRAME_LACKS_NAME;
	}
	return true;
}

/* Sets walk->call and starts walk->frame. Returns false if no frame is left, or it is unreadable.
 */
static __always_inline bool php_read_next_call(const struct php_job *job)
{
	struct php_walk *walk = job->walk;
	__u64 delegate =
		walk->generator ?
			php_read_word(job, walk->generator + PHP_GENERATOR_DELEGATE_OFFSET) :
			0;

	walk->frame = (struct php_frame){.address = walk->next_frame};
	/* The generator without a delegate is the one that is running. */
	if (delegate) {
		walk->frame.address =
			php_read_word(job, walk->generator + PHP_GENERATOR_FRAME_OFFSET);
		walk->frame.flags = PHP_FRAME_IS_DELEGATOR;
	}
	walk->generator = delegate;
	if (!walk->frame.address ||
	    read_user(job->remote, &walk->call, sizeof(walk->call), walk->frame.address))
		return false;
	walk->frame.function = walk->call.function;
	if (!delegate) {
		walk->next_frame = walk->call.caller;
		walk->is_at_root = walk->call.info & PHP_CALL_IS_TOP || !walk->call.function;
		walk->frame.flags = walk->call.info & PHP_CALL_IS_TOP ? PHP_FRAME_IS_TOP : 0;
	}
	return true;
}

static long php_add_frame(__u32 iteration, struct php_job *job)
{
	struct php_walk *walk = job->walk;
	__u64 offset = walk->size;

	if (offset > PHP_MAX_FRAME_OFFSET)
		return LOOP_BREAK;
	if (!php_read_next_call(job)) {
		((struct php_sample *)job->data)->status =
			!walk->next_frame && walk->is_at_root ? PHP_COMPLETE : PHP_UNREADABLE;
		return LOOP_BREAK;
	}
	/* Such a frame stands for the generators that delegate to its callee. */
	if (!walk->call.function) {
		if ((walk->call.info & PHP_TYPE_MASK) == PHP_TYPE_OBJECT)
			walk->generator = walk->call.object;
		return LOOP_CONTINUE;
	}
	__builtin_memset(walk->name_addresses, 0, sizeof(walk->name_addresses));
	if (!php_describe_function(job))
		return LOOP_CONTINUE;

	struct php_job name_job = *job;

	walk->size += sizeof(walk->frame);
	bpf_loop(PHP_NAME_COUNT, php_add_name, &name_job, 0);
	walk->frame.names_size = walk->size - offset - sizeof(walk->frame);
	*(struct php_frame *)(job->data + clamp_to_limit(offset, PHP_MAX_FRAME_OFFSET)) =
		walk->frame;
	/* In a caller, the registers may still hold the values of its call. */
	walk->frame_register = 0;
	return LOOP_CONTINUE;
}

/*
 * FPM workers and command-line scripts can exit before user space has seen them. So a process
 * without settings uses those of an earlier one with the same executable.
 */
static __always_inline bool php_select_settings(const struct runtime_input *input,
						const struct php_settings *known,
						struct php_settings *out)
{
	__u64 dentry = read_kernel_word(input->executable_path + 1);
	struct php_executable *executable =
		&php_executables[(dentry * 0x61c88647 >> 24) % PHP_EXECUTABLE_SLOT_COUNT];

	if (!known->current_frame) {
		if (executable->dentry != dentry)
			return false;
		*out = executable->settings;
		out->current_frame += input->code_start;
		return true;
	}
	*out = *known;
	if (executable->dentry != dentry ||
	    executable->settings.current_frame != known->current_frame - input->code_start) {
		*executable = (struct php_executable){dentry, *known};
		executable->settings.current_frame -= input->code_start;
	}
	return true;
}

static __always_inline void capture_php_frames(const struct sampled_task *sampled,
					       const struct php_settings *php)
{
	struct sample_scratch *scratch = sampled->scratch;
	/* The stack is copied later, so that buffer is free. */
	struct php_walk *walk = (void *)scratch->copy.page_buffer;

	static_assert(sizeof(*walk) <= sizeof(scratch->copy.page_buffer), "the walk must fit");
	if (!(settings.optional_readers & READER_PHP) ||
	    !php_select_settings(&scratch->runtime_input, php, &walk->settings))
		return;

	struct php_sample *sample = reserve_section(scratch, PHP_MAX_SECTION_SIZE);
	struct php_job job = {sampled->remote, walk, (__u8 *)sample};

	if (!sample)
		return;
	*sample = (struct php_sample){.settings = walk->settings, .status = PHP_TOO_DEEP};
	bpf_probe_read_kernel(walk->copied_names, sizeof(walk->copied_names), php_no_copied_names);
	walk->size = sizeof(*sample);
	walk->generator = 0;
	walk->is_at_root = true;
	walk->frame_register = scratch->record.registers[PHP_FRAME_REGISTER];
	walk->opline_register = scratch->record.registers[PHP_OPLINE_REGISTER];
	walk->next_frame = php_read_word(&job, walk->settings.current_frame);
	bpf_loop(PHP_MAX_ITERATIONS, php_add_frame, &job, 0);
	commit_section(scratch, sample,
		       (struct section_header){.type = SECTION_PHP, .size = walk->size});
}
