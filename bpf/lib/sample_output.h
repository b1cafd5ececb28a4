// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Copies a sample and its stack windows from scratch memory to a ring, at its exact size. */
#pragma once

#include "lib/uprobes.h"

enum { LARGE_CHUNK_SIZE = 32768, MEDIUM_CHUNK_SIZE = 8192 };

struct sample_ring {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 65536);
};

/* Updating a map of maps waits for an RCU grace period, so a single ring is kept outside it. */
struct sample_ring primary_ring SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 1);
	__type(key, __u32);
	__array(values, struct sample_ring);
} additional_rings SEC(".maps");

/* User space maps this: a lookup by system call would make the kernel skip samples. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct cpu_state);
} cpus SEC(".maps");

static __always_inline struct cpu_state *get_cpu_state(void)
{
	__u32 cpu = bpf_get_smp_processor_id();

	return bpf_map_lookup_elem(&cpus, &cpu);
}

static __always_inline void *get_ring(enum ring_class ring_class)
{
	__u32 group = ring_class == RING_CLASS_SWEEPS ?
			      0 :
			      bpf_get_smp_processor_id() / settings.cpus_per_ring;
	__u32 index = ring_class * settings.rings_per_class + group;

	if (ring_class == RING_CLASS_EVENTS && settings.rings_per_class == 1)
		return &primary_ring;
	return bpf_map_lookup_elem(&additional_rings, &index);
}

struct copy_job {
	struct bpf_dynptr *record;
	struct task_struct *remote;
	struct sample_scratch *scratch;
};

static __always_inline void advance_copy(struct sample_scratch *scratch, __u32 size)
{
	scratch->copy.address += size;
	scratch->copy.offset += size;
}

/* A dynptr slice must have a constant size. After a fault, the chunk is retried page by page. */
static __always_inline long copy_fixed_size_chunk(struct copy_job *job, const __u32 size)
{
	struct sample_scratch *scratch = job->scratch;
	void *slice = bpf_dynptr_data(job->record, scratch->copy.offset, size);

	if (slice && !read_user(job->remote, slice, size, scratch->copy.address))
		advance_copy(scratch, size);
	else
		scratch->copy.by_page_until = scratch->copy.address + size;
	return LOOP_CONTINUE;
}

static __always_inline void mark_page_absent(struct sample_scratch *scratch)
{
	__u64 page = scratch->copy.address / COPY_PAGE_SIZE - scratch->copy.first_page;

	if (!scratch->copy.has_holes)
		__builtin_memset(scratch->copy.absent, 0, sizeof(scratch->copy.absent));
	scratch->copy.has_holes = true;
	scratch->copy.absent[clamp_to_limit(page / 64, sizeof(scratch->copy.absent) / 8 - 1)] |=
		1ULL << page % 64;
}

static long copy_next_chunk(__u32 iteration, struct copy_job *job)
{
	struct sample_scratch *scratch = job->scratch;
	__u64 address = scratch->copy.address;
	__u64 remaining_size = scratch->copy.end - address;
	bool by_page = address < scratch->copy.by_page_until;

	if (!remaining_size)
		return LOOP_BREAK;
	if (!by_page && remaining_size >= LARGE_CHUNK_SIZE)
		return copy_fixed_size_chunk(job, LARGE_CHUNK_SIZE);
	if (!by_page && remaining_size >= MEDIUM_CHUNK_SIZE)
		return copy_fixed_size_chunk(job, MEDIUM_CHUNK_SIZE);
	if (!by_page && remaining_size >= COPY_PAGE_SIZE)
		return copy_fixed_size_chunk(job, COPY_PAGE_SIZE);

	__u64 size = clamp_to_limit(
		by_page ? MIN(remaining_size, COPY_PAGE_SIZE - address % COPY_PAGE_SIZE) :
			  remaining_size,
		COPY_PAGE_SIZE);

	if (!read_user(job->remote, scratch->copy.page_buffer, size, address)) {
		bpf_dynptr_write(job->record, scratch->copy.offset, scratch->copy.page_buffer, size,
				 0);
	} else if (by_page) {
		mark_page_absent(scratch);
	} else {
		scratch->copy.by_page_until = address + size;
		return LOOP_CONTINUE;
	}
	advance_copy(scratch, size);
	return LOOP_CONTINUE;
}

static long copy_window(__u32 index, struct copy_job *job)
{
	struct sample_scratch *scratch = job->scratch;
	struct window_record *window =
		&scratch->record.windows[clamp_to_limit(index, MAX_STACK_WINDOWS - 1)];
	__u64 bitmap_size =
		clamp_to_limit(WINDOW_BITMAP_SIZE(window->size), sizeof(scratch->copy.absent));
	__u32 bitmap_offset = scratch->copy.offset;
	struct copy_job chunk_job = *job;

	scratch->copy.address = window->address;
	scratch->copy.end = window->address + window->size;
	scratch->copy.first_page = window->address / COPY_PAGE_SIZE;
	scratch->copy.by_page_until = 0;
	scratch->copy.has_holes = false;
	scratch->copy.offset += bitmap_size;
	bpf_loop(2 * (MAX_STACK_SIZE / COPY_PAGE_SIZE + 2), copy_next_chunk, &chunk_job, 0);
	restore_return_addresses(job->record, scratch, window->address);
	if (scratch->copy.has_holes) {
		window->flags |= WINDOW_HAS_HOLES;
		bpf_dynptr_write(job->record, bitmap_offset, scratch->copy.absent, bitmap_size, 0);
	}
	return LOOP_CONTINUE;
}

static __always_inline __u32 get_record_size(const struct sample_record *record)
{
	__u32 size = sizeof(*record) + record->kernel_depth * 8 + record->sections_size;

	for (int i = 0; i < MAX_STACK_WINDOWS && i < record->window_count; i++)
		size += WINDOW_BITMAP_SIZE(record->windows[i].size) + record->windows[i].size;
	return size;
}

static __always_inline void write_record(struct bpf_dynptr *record, struct sample_scratch *scratch,
					 struct task_struct *remote)
{
	struct copy_job job = {.record = record, .remote = remote, .scratch = scratch};
	__u64 kernel_size =
		clamp_to_limit(scratch->record.kernel_depth * 8, sizeof(scratch->kernel_stack));
	__u64 sections_size = clamp_to_limit(scratch->record.sections_size, MAX_SECTIONS_SIZE);

	bpf_dynptr_write(record, sizeof(scratch->record), scratch->kernel_stack, kernel_size, 0);
	bpf_dynptr_write(record, sizeof(scratch->record) + kernel_size, scratch->sections,
			 sections_size, 0);
	scratch->copy.offset = sizeof(scratch->record) + kernel_size + sections_size;
	prepare_uprobe_repair(scratch, remote);
	bpf_loop(scratch->record.window_count, copy_window, &job, 0);
	finish_uprobe_repair(scratch, remote);
	bpf_dynptr_write(record, 0, &scratch->record, sizeof(scratch->record), 0);
}

/* Waking the reader for each sample would cost more than the sample. */
static __always_inline __u64 get_wakeup_flag(void *ring)
{
	return bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) >= settings.ring_size / 2 ?
		       BPF_RB_FORCE_WAKEUP :
		       BPF_RB_NO_WAKEUP;
}

static __always_inline bool submit_sample_header(struct sample_scratch *scratch, void *ring)
{
	return !bpf_ringbuf_output(ring, &scratch->record.head, sizeof(scratch->record.head),
				   get_wakeup_flag(ring));
}

/* Returns false if even the header was dropped. The last 1/16 of `ring` is reserved for headers. */
static __always_inline bool submit_sample(struct sample_scratch *scratch, void *ring)
{
	__u32 size = get_record_size(&scratch->record);
	struct bpf_dynptr record;

	if (bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) + size <= settings.ring_size / 16 * 15) {
		if (!bpf_ringbuf_reserve_dynptr(ring, size, 0, &record)) {
			write_record(&record, scratch, nullptr);
			bpf_ringbuf_submit_dynptr(&record, get_wakeup_flag(ring));
			return true;
		}
		bpf_ringbuf_discard_dynptr(&record, 0);
	}
	return submit_sample_header(scratch, ring);
}
