// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Reads CPython's frames at the time of the sample. A code object may be freed, or its process may
 * exit, before user space reads it, so each is also copied at its first occurrence.
 */
#pragma once

#include "runtime/python_tasks.h"
#include "runtime/python_threads.h"

enum {
	PYTHON_MAX_PART_OFFSET = MAX_RUNTIME_DATA_SIZE - PYTHON_MAX_PART_SIZE - PYTHON_PARTS * 8,
	PYTHON_MAX_COPY_OFFSET = PYTHON_MAX_PART_OFFSET - 512,
	PYTHON_COPIED_SLOTS = 8192,
};

/* Hashes of recently copied code objects. After a collision, user space reads the object. */
__u32 python_copied_codes[PYTHON_COPIED_SLOTS];

static __always_inline long start_python_frame_list(const struct python_job *job)
{
	struct python_walk *walk = job->walk;

	if (walk->list_index >= walk->list_count || walk->size > PYTHON_MAX_FRAME_OFFSET)
		return LOOP_BREAK;

	const struct python_frame_list *list =
		&walk->lists[clamp_to_limit(walk->list_index++, PYTHON_MAX_FRAME_LISTS - 1)];

	append_python_marker(job, list->marker);
	walk->next_frame = list->first_frame;
	walk->last_entry_frame = 0;
	return LOOP_CONTINUE;
}

static __always_inline long abandon_python_frame_list(const struct python_job *job)
{
	append_python_marker(job, python_make_marker(PYTHON_INCOMPLETE, PYTHON_UNREADABLE));
	job->walk->next_frame = 0;
	return LOOP_CONTINUE;
}

static long add_python_frame(__u32 iteration, struct python_job *job)
{
	struct python_walk *walk = job->walk;
	const struct python_layout *layout = &walk->python.layout;
	__u64 address = walk->next_frame;

	if (!address)
		return start_python_frame_list(job);
	/* A failed read leaves zeros, which fail the code object check. */
	read_user(job->remote, walk->frame, PYTHON_FRAME_HEAD_SIZE, address);
	walk->next_frame = PYTHON_FIELD(__u64, walk->frame, layout->frame_previous);
	if (layout->frame_owner && walk->frame[layout->frame_owner] >= layout->entry_owner) {
		/* A list that is only partly linked can lead to stale frames, which may form a
		 * cycle. */
		if (address == walk->last_entry_frame)
			return abandon_python_frame_list(job);
		walk->last_entry_frame = address;
		append_python_marker(job, python_make_marker(PYTHON_ENTRY_FRAME, address));
		return walk->size > PYTHON_MAX_FRAME_OFFSET;
	}
	/* The next entry frame is still needed: it anchors these frames in the native stack. */
	if (walk->size > PYTHON_MAX_FRAME_OFFSET) {
		walk->is_too_deep = true;
		return !layout->frame_owner;
	}

	__u64 tags = address == walk->tasks.running_frame ? PYTHON_TAG_TASK_ROOT : 0;

	if (layout->frame_is_entry)
		tags |= (walk->frame[layout->frame_is_entry] & 1) * PYTHON_TAG_CALLED_FROM_C;
	if (walk->list_index == 1)
		walk->root_frame = address;
	return append_python_frame(job, tags, true) ? LOOP_CONTINUE :
						      abandon_python_frame_list(job);
}

/* A part that does not fit is left empty. */
static long copy_python_part(__u32 part, struct python_job *job)
{
	struct python_walk *walk = job->walk;
	__u64 address = walk->parts[part % PYTHON_PARTS];

	read_user(job->remote, &walk->object, sizeof(walk->object), address);

	__u64 size = python_get_part_size(&walk->python.layout, part, &walk->object);

	if (size > PYTHON_MAX_PART_SIZE || walk->size > PYTHON_MAX_PART_OFFSET ||
	    read_user(job->remote,
		      job->data + clamp_to_limit(walk->size, PYTHON_MAX_PART_OFFSET) + 8,
		      clamp_to_limit(size, PYTHON_MAX_PART_SIZE), address))
		size = 0;
	*(__u64 *)(job->data + clamp_to_limit(walk->size, MAX_RUNTIME_DATA_SIZE - 8)) = size;
	walk->size += 8 + ((size + 7) & ~7ULL);
	return LOOP_CONTINUE;
}

static long copy_next_python_code(__u32 iteration, struct python_job *job)
{
	struct python_walk *walk = job->walk;
	const struct python_sample *sample = (void *)job->data;

	if (walk->cursor >= sample->frames_end || walk->size > PYTHON_MAX_COPY_OFFSET)
		return LOOP_BREAK;

	const struct python_frame *frame =
		(void *)(job->data + clamp_to_limit(walk->cursor, PYTHON_MAX_FRAME_OFFSET));

	walk->cursor += 8;
	if (frame->code & PYTHON_TAG_MARKER)
		return LOOP_CONTINUE;
	walk->cursor += sizeof(*frame) - 8;

	__u64 code = frame->code & ~(__u64)PYTHON_TAGS;
	__u64 code_hash = python_mix_hash(python_mix_hash(walk->salt, frame->check), code);
	__u32 *pair = &python_copied_codes[code_hash % (PYTHON_COPIED_SLOTS / 2) * 2];

	/* Two-way associative, or colliding code objects would be copied at every sample. */
	if (pair[0] == code_hash >> 32 || pair[1] == code_hash >> 32)
		return LOOP_CONTINUE;
	pair[1] = pair[0];
	pair[0] = code_hash >> 32;
	*(struct python_frame *)(job->data + clamp_to_limit(walk->size, PYTHON_MAX_COPY_OFFSET)) =
		*frame;
	walk->size += sizeof(*frame);
	read_user(job->remote, walk->code, PYTHON_CODE_HEAD_SIZE,
		  code + walk->python.layout.object_prefix);
	python_locate_parts(&walk->python.layout, code, walk->code, walk->parts);

	struct python_job parts = *job;

	bpf_loop(PYTHON_PARTS, copy_python_part, &parts, 0);
	return LOOP_CONTINUE;
}

/*
 * The prefix of struct dentry, without CO-RE relocations, which can cost a millisecond. Where the
 * layout differs, as under lockdep, detection by file name fails harmlessly.
 */
struct dentry_head {
	__u8 links[36];
	__u32 name_size;
	const char *name;
};

/*
 * Many interpreters exit before user space identifies them, but most executables are named
 * python3.NN or python3.NNt. User space validates this heuristic before it uses the frames. Returns
 * 1 + the layout's index, or 0.
 */
static __always_inline __u32 detect_python_by_file_name(const void *const *path,
							struct python_walk *walk)
{
	enum { PREFIX_SIZE = sizeof("python3.") - 1 };
	struct dentry_head *file = (void *)walk->code;
	__u8 *name = walk->frame;

	bpf_probe_read_kernel(file, sizeof(*file), (void *)read_kernel_word(path + 1));
	if (file->name_size != PREFIX_SIZE + 2 && file->name_size != PREFIX_SIZE + 3)
		return 0;
	bpf_probe_read_kernel(name, PREFIX_SIZE + 3, file->name);

	__u64 index = python_get_layout_index((name[PREFIX_SIZE] - '0') * 10 +
						      name[PREFIX_SIZE + 1] - '0',
					      name[PREFIX_SIZE + 2] == 't');

	if (index == PYTHON_LAYOUT_COUNT || *(__u64 *)name != *(const __u64 *)"python3.")
		return 0;
	walk->python = (struct python_settings){.keys_offset = GLIBC_KEYS_OFFSET};
	bpf_probe_read_kernel(&walk->python.layout, sizeof(walk->python.layout),
			      &python_layouts[clamp_to_limit(index, PYTHON_LAYOUT_COUNT - 1)]);
	return index + 1;
}

static __always_inline void add_python_thread(const struct sampled_task *sampled,
					      struct python_job *job)
{
	struct python_walk *walk = job->walk;
	const struct python_layout *layout = &walk->python.layout;
	struct python_sample *sample = (void *)job->data;

	walk->last_code = PYTHON_TAGS;
	walk->last_file = walk->last_file_hash = 0;
	walk->list_count = walk->list_index = 0;
	walk->next_frame = walk->root_frame = walk->is_too_deep = 0;
	find_python_frame_lists(job, sampled->scratch->record.registers[PC_REGISTER]);
	find_running_python_task(job);
	bpf_loop(PYTHON_MAX_ITERATIONS, add_python_frame, job, 0);
	if (walk->next_frame || walk->is_too_deep)
		append_python_marker(job, python_make_marker(PYTHON_INCOMPLETE, PYTHON_TOO_DEEP));
	add_python_tasks(sampled, job);
	/* The main thread keeps the name of the program. */
	if (sampled->thread->tid == sampled->thread->pid || !walk->root_frame)
		return;
	sample->root_argument = python_read_word(job, walk->root_frame + layout->frame_locals);
	if (layout->code_bytecode)
		sample->native_thread_id =
			python_read_word(job, walk->thread + layout->thread_id + 8);
}

static __always_inline void capture_python_frames(const struct sampled_task *sampled,
						  const struct python_settings *python)
{
	struct sample_scratch *scratch = sampled->scratch;
	/* The stack is copied later, so that buffer is free. */
	struct python_walk *walk = (void *)scratch->copy.page_buffer;

	static_assert(sizeof(*walk) <= sizeof(scratch->copy.page_buffer), "the walk must fit");
	if (!python->code_type && sampled->thread->is_not_python)
		return;

	struct python_sample *sample = reserve_section(scratch, MAX_RUNTIME_DATA_SIZE);
	struct python_job job = {sampled->remote, walk, (__u8 *)sample};

	if (!sample)
		return;
	*sample = (struct python_sample){};
	walk->python = *python;
	if (!*(volatile __u64 *)&walk->python.code_type &&
	    !(sample->builtin_layout =
		      detect_python_by_file_name(scratch->runtime_input.executable_path, walk))) {
		sampled->thread->is_not_python = true;
		return;
	}
	walk->size = walk->cursor = sizeof(*sample);
	walk->thread_pointer = scratch->runtime_input.thread_pointer;
	walk->salt = python_mix_hash(sampled->thread->pid,
				     scratch->record.exec_id << 8 | walk->python.epoch);
	find_python_thread(&job);
	if (walk->thread)
		add_python_thread(sampled, &job);
	sample->frames_end = walk->size;
	sample->code_type = walk->python.code_type;
	bpf_loop(PYTHON_MAX_ITERATIONS, copy_next_python_code, &job, 0);
	commit_section(scratch, sample,
		       (struct section_header){.type = SECTION_PYTHON,
					       .flags = SECTION_IS_INCREMENTAL,
					       .size = walk->size});
}
