// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Captures the identity of the code blob at each code address in the registers and on the stack.
 * The JVM cannot free code that has a frame, but can reuse its memory before user space reads it.
 * User space looks the entries up by address, so those of words that are no frames are harmless.
 */
#pragma once

#include "lib/sections.h"

enum {
	HOTSPOT_MAX_BLOB_COUNT = (MAX_RUNTIME_DATA_SIZE - sizeof(struct hotspot_sample) - 4) /
				 sizeof(struct hotspot_captured_blob),
	HOTSPOT_CHUNK_WORDS = 256,
	HOTSPOT_CHUNK_SIZE = HOTSPOT_CHUNK_WORDS * sizeof(__u64),
	HOTSPOT_GROUP_WORDS = 16,
	HOTSPOT_MAX_SEGMENT_HOPS = 256,
	HOTSPOT_FREE_SEGMENT = 0xff,
	HOTSPOT_FILTER_BITS = 9,
	HOTSPOT_HINT_BITS = 14,
	HOTSPOT_MAX_FIELD_OFFSET = 511,
};

struct hotspot_hint {
	__u32 block_offset; /* from code_start */
	__u32 compile_id;
};

/*
 * By a hash of a code address, the block that it was last found in. A hint is checked against the
 * block's header, so all processes and CPUs share the table without a lock.
 */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1 << HOTSPOT_HINT_BITS);
	__type(key, __u32);
	__type(value, struct hotspot_hint);
} hotspot_hints SEC(".maps");

struct hotspot_scan {
	__u64 address; /* of the next chunk */
	__u64 stack_top;
	__u64 candidate_count;
	__u64 segment_map;
	__u64 segment;
	__u8 distance;
	__u64 words[HOTSPOT_CHUNK_WORDS];
	__u8 header[HOTSPOT_MAX_FIELD_OFFSET + 1 + sizeof(__u64)];
	/* By a hash of its offset, the index of a recent entry. Never cleared, so only a hint. */
	__u16 filter[1 << HOTSPOT_FILTER_BITS];
};

struct hotspot_job {
	struct task_struct *remote;
	const struct hotspot_settings *jvm;
	struct hotspot_scan *scan;
	struct hotspot_sample *sample;
};

/* A segment's byte in the map is how many segments to go back towards the start of its block. */
static long hotspot_follow_segment_map(__u32 iteration, struct hotspot_job *job)
{
	struct hotspot_scan *scan = job->scan;

	if (read_user(job->remote, &scan->distance, 1, scan->segment_map + scan->segment))
		scan->distance = HOTSPOT_FREE_SEGMENT;
	scan->segment -= scan->distance;
	return scan->distance && scan->distance != HOTSPOT_FREE_SEGMENT ? LOOP_CONTINUE :
									  LOOP_BREAK;
}

static __always_inline const struct hotspot_code_heap *hotspot_find_heap(
	const struct hotspot_settings *jvm, __u32 offset)
{
	__u64 index = 0;

	/* Arithmetic, since each branch would multiply the verifier's work. */
	for (int i = 1; i < MAX_CODE_HEAPS; i++)
		index += ((__u64)jvm->heaps[i].offset - offset - 1) >> 63;
	return &jvm->heaps[index & (MAX_CODE_HEAPS - 1)];
}

static __always_inline __u32 hotspot_get_header_field(const struct hotspot_job *job, __u64 offset)
{
	return *(__u32 *)(job->scan->header + (offset & HOTSPOT_MAX_FIELD_OFFSET));
}

/* Reads scan->header. Returns true if the block is in use and contains `offset`. */
static __always_inline bool hotspot_read_header(const struct hotspot_job *job, __u32 block_offset,
						__u32 offset, __u32 segment_shift)
{
	const struct hotspot_settings *jvm = job->jvm;

	/* A failed read gives zeros. */
	read_user(job->remote, job->scan->header,
		  (jvm->compile_id_offset & HOTSPOT_MAX_FIELD_OFFSET) + sizeof(__u32),
		  jvm->code_start + block_offset);
	return job->scan->header[jvm->is_used_offset] == 1 && offset >= block_offset &&
	       (offset - block_offset) >> segment_shift < hotspot_get_header_field(job, 0);
}

/* Reads the header of the block that contains `offset`. Each read takes 0.1 us, so hints matter. */
static __always_inline bool hotspot_find_header(const struct hotspot_job *job, __u32 offset)
{
	const struct hotspot_code_heap *heap = hotspot_find_heap(job->jvm, offset);
	__u32 key = offset * 0x9e3779b1 >> (32 - HOTSPOT_HINT_BITS);
	struct hotspot_hint *hint = bpf_map_lookup_elem(&hotspot_hints, &key);
	struct hotspot_scan *scan = job->scan;
	struct hotspot_job segment_job = *job;

	if (!hint)
		return false;
	if (hotspot_read_header(job, hint->block_offset, offset, heap->segment_shift) &&
	    hotspot_get_header_field(job, job->jvm->compile_id_offset) == hint->compile_id)
		return true;
	scan->segment_map = heap->segment_map;
	scan->segment = (offset - heap->offset) >> heap->segment_shift;
	bpf_loop(HOTSPOT_MAX_SEGMENT_HOPS, hotspot_follow_segment_map, &segment_job, 0);

	__u32 block_offset = heap->offset + (scan->segment << heap->segment_shift);

	if (scan->distance || !hotspot_read_header(job, block_offset, offset, heap->segment_shift))
		return false;
	*hint = (struct hotspot_hint){block_offset,
				      hotspot_get_header_field(job, job->jvm->compile_id_offset)};
	return true;
}

static __always_inline struct hotspot_captured_blob *hotspot_get_entry(
	const struct hotspot_job *job, __u64 index)
{
	return &job->sample->blobs[clamp_to_limit(index, HOTSPOT_MAX_BLOB_COUNT - 1)];
}

static long hotspot_visit_word(__u32 index, struct hotspot_job *job)
{
	const struct hotspot_settings *jvm = job->jvm;
	__u64 offset = job->scan->words[index % HOTSPOT_CHUNK_WORDS] - jvm->code_start;

	if (offset >= jvm->code_size || offset - jvm->interpreter_offset < jvm->interpreter_size)
		return LOOP_CONTINUE;

	struct hotspot_sample *sample = job->sample;
	__u16 *recent =
		&job->scan->filter[(__u32)(offset * 0x9e3779b1) >> (32 - HOTSPOT_FILTER_BITS)];

	if (sample->blob_count >= HOTSPOT_MAX_BLOB_COUNT ||
	    (*recent < sample->blob_count && hotspot_get_entry(job, *recent)->offset == offset))
		return LOOP_CONTINUE;
	if (!hotspot_find_header(job, offset))
		return LOOP_CONTINUE;
	*hotspot_get_entry(job, sample->blob_count) = (struct hotspot_captured_blob){
		offset,
		{hotspot_get_header_field(job, jvm->name_offset),
		 hotspot_get_header_field(job, jvm->compile_id_offset)}};
	*recent = sample->blob_count++;
	return LOOP_CONTINUE;
}

/* Moves a group's code addresses to the start of scan->words. A call for each word is slow. */
static long hotspot_select_candidates(__u32 group, struct hotspot_job *job)
{
	struct hotspot_scan *scan = job->scan;
	const __u64 *words = &scan->words[group * HOTSPOT_GROUP_WORDS % HOTSPOT_CHUNK_WORDS];
	__u64 start = job->jvm->code_start, size = job->jvm->code_size;
	__u64 count = scan->candidate_count;

#pragma unroll
	for (int i = 0; i < HOTSPOT_GROUP_WORDS; i++) {
		__u64 word = words[i];

		scan->words[count % HOTSPOT_CHUNK_WORDS] = word;
		count += ((word - start - size) & ~(word - start)) >> 63;
	}
	scan->candidate_count = count;
	return LOOP_CONTINUE;
}

/* Chunks are aligned, so an absent page loses no other page's words. */
static long hotspot_scan_chunk(__u32 iteration, struct hotspot_job *job)
{
	struct hotspot_scan *scan = job->scan;
	struct hotspot_job word_job = *job;
	__u64 address = scan->address;

	if (address >= scan->stack_top)
		return LOOP_BREAK;

	__u64 size = clamp_to_limit(
		MIN(scan->stack_top - address, HOTSPOT_CHUNK_SIZE - address % HOTSPOT_CHUNK_SIZE),
		HOTSPOT_CHUNK_SIZE);

	scan->address += size;
	if (read_user(job->remote, scan->words, size, address))
		return LOOP_CONTINUE;
	scan->candidate_count = 0;
	/* The last group may end in older words, which are harmless. */
	bpf_loop((size / sizeof(__u64) + HOTSPOT_GROUP_WORDS - 1) / HOTSPOT_GROUP_WORDS,
		 hotspot_select_candidates, &word_job, 0);
	bpf_loop(scan->candidate_count, hotspot_visit_word, &word_job, 0);
	return LOOP_CONTINUE;
}

static __always_inline void capture_hotspot_blobs(const struct sampled_task *sampled,
						  const struct hotspot_settings *jvm)
{
	struct sample_scratch *scratch = sampled->scratch;
	/* The stack is copied later, so that buffer is free. */
	struct hotspot_scan *scan = (void *)scratch->copy.page_buffer;

	static_assert(sizeof(*scan) <= sizeof(scratch->copy.page_buffer), "the scan must fit");
	if (!jvm->code_size)
		return;

	struct hotspot_sample *sample = reserve_section(scratch, MAX_RUNTIME_DATA_SIZE);
	struct hotspot_job job = {sampled->remote, jvm, scan, sample};
	__u64 sp = scratch->record.registers[SP_REGISTER];

	if (!sample)
		return;
	/* A failed read gives 0, which can only make the epoch seem older. */
	read_user(sampled->remote, &sample->epoch, sizeof(__u32), jvm->epoch_counters[0]);
	sample->blob_count = 0;
	if (jvm->epoch_counters[1]) {
		read_user(sampled->remote, scan->words, sizeof(__u32), jvm->epoch_counters[1]);
		sample->epoch += *(__u32 *)scan->words;
	}
	__builtin_memcpy(scan->words, scratch->record.registers, (PC_REGISTER + 1) * sizeof(__u64));
	bpf_loop(PC_REGISTER + 1, hotspot_visit_word, &job, 0);
	scan->address = sp & ~7ULL;
	/* Either bound lies below `sp` on some threads, and then wraps around. */
	scan->stack_top = sp + MIN(MIN(scratch->record.initial_sp - sp,
				       scratch->runtime_input.thread_pointer - sp),
				   settings.max_stack_size);
	bpf_loop(MAX_STACK_SIZE / HOTSPOT_CHUNK_SIZE + 1, hotspot_scan_chunk, &job, 0);
	commit_section(scratch, sample,
		       (struct section_header){
			       .type = SECTION_HOTSPOT,
			       .size = (sizeof(*sample) +
					sample->blob_count * sizeof(sample->blobs[0]) + 7) &
				       ~7U});
}
