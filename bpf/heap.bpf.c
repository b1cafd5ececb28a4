// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Heap profiles. With the otel_memory probes, the process has already sampled its allocations.
 * Otherwise every call of the allocator is probed, and the sampling happens here.
 */
#include "abi/heap.h"
#include "abi/heap_interval.h"
#include "lib/probe.h"
#include "lib/sampler.h"
#include "runtime/runtimes.h"

enum { FILTER_BITS = 21 };

const volatile __u64 fixed_interval;
const volatile bool probes_allocator;
struct heap_losses losses;
struct heap_interval adaptive_interval;
/* A bit for each address that was ever sampled. It spares the ring nearly all other frees. */
__u64 sampled_addresses[(1 << FILTER_BITS) / 64];

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, HEAP_RING_SIZE);
} heap_ring SEC(".maps");

struct allocator_thread {
	__u64 bytes_until_sample;
	__u64 mean; /* from which that was drawn; 0 before the first call */
	/* Of the innermost call, so that a function that calls another counts once: */
	__u64 requested_size; /* 0 outside a call */
	__u64 result_address; /* of posix_memalign(); otherwise 0 */
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct allocator_thread);
} allocator_threads SEC(".maps");

static __always_inline __u64 get_argument(void *context, const __u32 index)
{
	__u64 value;

	read_probe_argument(context, index, &value);
	return value;
}

/* Any thread may free a block, even while sampling is paused, so there is no filter. */
static __always_inline void submit_change(enum heap_record_type type, __u64 address, __u64 size)
{
	__u32 pid = get_visible_pid(bpf_get_current_task_btf());
	struct heap_record *record = bpf_ringbuf_reserve(&heap_ring, sizeof(*record), 0);

	if (!record) {
		__sync_val_compare_and_swap(&losses.first_free_ns, 0, bpf_ktime_get_boot_ns());
		return;
	}
	*record = (struct heap_record){
		.header = {.kind = RECORD_HEAP, .pid = pid, .time_ns = bpf_ktime_get_boot_ns()},
		.type = type,
		.address = address,
		.remaining_size = size,
	};
	bpf_ringbuf_submit(record,
			   bpf_ringbuf_query(&heap_ring, BPF_RB_AVAIL_DATA) >= HEAP_RING_SIZE / 4 ?
				   BPF_RB_FORCE_WAKEUP :
				   BPF_RB_NO_WAKEUP);
}

static __always_inline __u64 hash_address(__u64 address)
{
	return address * 0x9e3779b97f4a7c15 >> (64 - FILTER_BITS);
}

static __always_inline void submit_free_if_sampled(__u64 address)
{
	__u64 bit = hash_address(address);

	if (address && sampled_addresses[bit / 64] >> bit % 64 & 1)
		submit_change(HEAP_RECORD_FREE, address, 0);
}

static __always_inline struct allocator_thread *get_allocator_thread(void)
{
	return bpf_task_storage_get(&allocator_threads, bpf_get_current_task_btf(), nullptr,
				    BPF_LOCAL_STORAGE_GET_F_CREATE);
}

SEC("uprobe")
int on_change(void *context)
{
	enum heap_probe probe = get_probe_tag(context);
	__u64 first = get_argument(context, 0);
	__u64 second = get_argument(context, 1);

	if (probe == HEAP_PROBE_USDT_FREE || probe == HEAP_PROBE_USDT_SHRINK) {
		submit_change(probe == HEAP_PROBE_USDT_FREE ? HEAP_RECORD_FREE : HEAP_RECORD_SHRINK,
			      first, second);
		return 0;
	}
	if (probe == HEAP_PROBE_FREE || probe == HEAP_PROBE_REALLOC)
		submit_free_if_sampled(first);

	struct allocator_thread *thread =
		probe == HEAP_PROBE_FREE ? nullptr : get_allocator_thread();

	if (!thread)
		return 0;
	thread->result_address = probe == HEAP_PROBE_POSIX_MEMALIGN ? first : 0;
	thread->requested_size = probe == HEAP_PROBE_MALLOC	    ? first :
				 probe == HEAP_PROBE_CALLOC	    ? first * second :
				 probe == HEAP_PROBE_POSIX_MEMALIGN ? get_argument(context, 2) :
								      second;
	return 0;
}

static __always_inline void draw_gap(struct allocator_thread *thread)
{
	thread->mean = fixed_interval ?: heap_interval_get_bytes(&adaptive_interval, 0);
	thread->bytes_until_sample = heap_interval_draw_gap(thread->mean, bpf_get_prandom_u32());
}

/*
 * At the return of an allocation function: fills in `out`, and returns its weight, or 0 if it is
 * not sampled. Global, so that its branches do not multiply those of the sampler.
 */
__noinline __u64 sample_returned_block(__u64 result, struct heap_allocation *out)
{
	struct allocator_thread *thread = get_allocator_thread();

	if (!thread || !out)
		return 0;
	*out = (struct heap_allocation){result, thread->requested_size};
	thread->requested_size = 0;
	if (thread->result_address &&
	    ((int)result || read_user(nullptr, &out->address, 8, thread->result_address)))
		return 0;
	if (!out->address)
		return 0;
	if (!thread->mean)
		draw_gap(thread);
	if (out->size < thread->bytes_until_sample) {
		thread->bytes_until_sample -= out->size;
		return 0;
	}

	__u64 weight = heap_interval_get_weight(thread->mean, out->size);
	__u64 bit = hash_address(out->address);

	heap_interval_add_sample(&adaptive_interval, bpf_ktime_get_boot_ns());
	draw_gap(thread);
	__sync_fetch_and_or(&sampled_addresses[bit / 64], 1ULL << bit % 64);
	return weight;
}

/* Returns false if no record was written. */
static __always_inline bool submit_allocation(void *context, const struct sampled_task *sampled,
					      const struct heap_allocation *allocation,
					      __u64 weight, __u32 flags)
{
	void *ring = get_ring(RING_CLASS_EVENTS);

	if (!ring || !begin_sample(context, sampled, weight, false))
		return false;
	sampled->scratch->record.head.allocation = *allocation;
	sampled->scratch->record.head.flags |= flags;
	capture_runtime_state(sampled);
	finish_user_state(sampled);
	return submit_sample(sampled->scratch, ring);
}

SEC("uprobe")
int on_allocation(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct sampled_task sampled = {.task = task, .thread = get_probed_thread(task)};
	struct heap_allocation allocation = {};
	__u64 weight;

	if (probes_allocator) {
		weight = sample_returned_block(get_probe_return_value(context), &allocation);
	} else {
		allocation = (struct heap_allocation){get_argument(context, 0),
						      get_argument(context, 1)};
		weight = get_argument(context, 2);
	}
	if (!sampled.thread || !weight)
		return 0;
	sampled.scratch = acquire_probe_scratch();
	if (!sampled.scratch ||
	    !submit_allocation(context, &sampled, &allocation, weight,
			       SAMPLE_ALLOCATION | (probes_allocator ? SAMPLE_AT_RETURN : 0))) {
		__sync_fetch_and_add(&losses.allocation_weight, weight);
		__sync_fetch_and_add(&losses.allocation_count, 1);
	}
	if (sampled.scratch)
		release_probe_scratch(sampled.scratch);
	return 0;
}
