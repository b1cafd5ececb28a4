// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Times calls and spans without changing a return address. An open call is keyed by its sp at
 * entry, which its exits have again, so recursion and fibers need no shadow stack. A call whose end
 * is not observed stays in the map, and is reported as untimed when its key is reused.
 */
#include "abi/timed_call.h"
#include "lib/probe.h"
#include "lib/sample_output.h"

enum { MAX_OPEN_CALLS = 1 << 16, MAX_UNWOUND_CALLS = 4096, GO_STACK_TOP_OFFSET = 8 };

constexpr __u64 MAX_LONGJMP_DISTANCE = 1ULL << 30;

struct call_key {
	__u64 position; /* the sp; the depth in a goroutine's movable stack; a span's nesting level
			 */
	__u64 owner;	/* 0; the goroutine; a span's tid */
	__u32 pid;
	__u32 function_index;
};

struct open_call {
	struct call_key outer; /* the thread's innermost open call when this one began */
	__u64 start_ns;
	__u64 awaited_return_address; /* set at a tail call, if that address is probed */
	__u32 tid;
	__u32 is_restarting;
};

struct thread_calls {
	struct call_key innermost; /* native calls only */
	__u64 throw_sp;
	__u32 span_depths[MAX_TIMED_FUNCTIONS];
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, MAX_OPEN_CALLS);
	__type(key, struct call_key);
	__type(value, struct open_call);
} open_calls SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct thread_calls);
} thread_calls SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 4096);
	__type(key, struct call_key); /* with the return address as its position */
	__type(value, __u8);
} requested_sites SEC(".maps");

/* Calls that found the ring full, and that no CALL_LOST record has reported yet. */
__u64 lost_call_counts[MAX_TIMED_FUNCTIONS];

struct probe_hit {
	struct thread_state *thread;
	struct thread_calls *calls;
	struct call_key key;
	__u64 time_ns;
	__u64 is_go;
};

static __always_inline void submit_call(const struct probe_hit *hit, __u32 function_index,
					const struct open_call *call, enum call_outcome outcome)
{
	__u64 *lost_count =
		&lost_call_counts[clamp_to_limit(function_index, MAX_TIMED_FUNCTIONS - 1)];
	void *ring = get_ring(RING_CLASS_EVENTS);
	struct call_record record = {
		.head = {.weight = hit->time_ns - call->start_ns, .tid = hit->thread->tid},
		.function_index = function_index,
		.outcome = outcome,
		.can_migrate = hit->is_go || call->tid != hit->thread->tid,
	};

	/* While sampling was off, the end of an earlier call could have gone unobserved. */
	if (!ring || call->start_ns < shared.sampling_since_ns)
		return;
	fill_header(&record.head.header, RECORD_CALL, hit->thread);
	record.head.wait_start_ns = call->start_ns;
	bpf_get_current_comm(record.head.comm, COMM_SIZE);
	/* A quarter of the ring is left to samples. */
	if (bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) > settings.ring_size / 4 * 3 ||
	    bpf_ringbuf_output(ring, &record, sizeof(record), get_wakeup_flag(ring))) {
		__sync_fetch_and_add(lost_count, 1);
		return;
	}
	if (!*lost_count)
		return;
	record.outcome = CALL_LOST;
	record.head.wait_start_ns = hit->time_ns;
	record.head.weight = __sync_lock_test_and_set(lost_count, 0);
	if (bpf_ringbuf_output(ring, &record, sizeof(record), BPF_RB_NO_WAKEUP))
		__sync_fetch_and_add(lost_count, record.head.weight);
}

/* Ends the open call at hit->key, if there is one. */
static __noinline void end_call(struct probe_hit *hit, enum call_outcome outcome)
{
	const struct open_call *found = bpf_map_lookup_elem(&open_calls, &hit->key);

	if (!found)
		return;

	struct open_call call = *found;

	bpf_map_delete_elem(&open_calls, &hit->key);
	if (!hit->key.owner)
		hit->calls->innermost = call.outer;
	submit_call(hit, hit->key.function_index, &call, outcome);
}

static __noinline void begin_call(struct probe_hit *hit)
{
	struct open_call *previous = bpf_map_lookup_elem(&open_calls, &hit->key);

	if (previous && previous->is_restarting) {
		previous->is_restarting = false;
		return;
	}
	if (previous)
		end_call(hit, CALL_UNTIMED);

	struct open_call call = {.outer = hit->calls->innermost, .tid = hit->thread->tid};

	if (!hit->key.owner)
		hit->calls->innermost = hit->key;
	call.start_ns = hit->time_ns = bpf_ktime_get_boot_ns();
	bpf_map_update_elem(&open_calls, &hit->key, &call, BPF_ANY);
}

static __always_inline void request_return_site(const struct probe_hit *hit, __u64 address)
{
	struct call_key key = {address, 0, hit->key.pid, hit->key.function_index};
	struct return_site_record record = {.address = address,
					    .tid = hit->thread->tid,
					    .function_index = key.function_index,
					    .role = ROLE_RETURN_SITE |
						    (hit->is_go ? ROLE_IN_GO : 0)};
	void *ring = get_ring(RING_CLASS_EVENTS);

	if (!ring || bpf_map_lookup_elem(&requested_sites, &key))
		return;
	fill_header(&record.header, RECORD_RETURN_SITE, hit->thread);
	if (!bpf_ringbuf_output(ring, &record, sizeof(record), BPF_RB_FORCE_WAKEUP))
		bpf_map_update_elem(&requested_sites, &key, &(__u8){0}, BPF_ANY);
}

/* The callee returns for the timed function, so the call ends at the return address. */
static __always_inline void handle_tail_call(struct probe_hit *hit,
					     const struct saved_registers *registers,
					     bool is_certain)
{
	struct open_call *call = bpf_map_lookup_elem(&open_calls, &hit->key);

	if (!call)
		return;

	__u64 address = arch_read_return_address(registers);
	bool is_probed = arch_is_breakpoint(address);

	call->awaited_return_address = is_probed ? address : 0;
	request_return_site(hit, address);
	if (!is_probed && is_certain)
		end_call(hit, CALL_UNTIMED);
}

static __always_inline void handle_return_site(struct probe_hit *hit, __u64 pc)
{
	__s64 offset = hit->is_go ? RETURN_POP_SIZE : -RETURN_POP_SIZE;

	hit->key.position += offset;

	const struct open_call *call = bpf_map_lookup_elem(&open_calls, &hit->key);

	if (call && call->awaited_return_address == pc)
		end_call(hit, CALL_RETURNED);
	hit->key.position -= offset;
}

struct unwound_range {
	struct probe_hit hit;
	__u64 lowest_sp;
	__u64 highest_sp;
};

static long end_next_unwound_call(__u32 index, struct unwound_range *range)
{
	struct probe_hit *hit = &range->hit;

	hit->key = hit->calls->innermost;

	const struct open_call *call = bpf_map_lookup_elem(&open_calls, &hit->key);

	if (!call || hit->key.position > range->highest_sp)
		return LOOP_BREAK;
	/* A call below the range is on another fiber, or has already ended. */
	if (hit->key.position < range->lowest_sp)
		hit->calls->innermost = call->outer;
	else
		end_call(hit, CALL_UNWOUND);
	return LOOP_CONTINUE;
}

static __always_inline void handle_nonlocal_exit(const struct probe_hit *hit,
						 const struct saved_registers *registers,
						 __u16 role)
{
	__u64 sp = registers->sp;
	struct unwound_range range = {*hit, hit->calls->throw_sp, sp};

	hit->calls->throw_sp = role & ROLE_THROW ? sp : 0;
	if (role & ROLE_LONGJMP) {
		range.lowest_sp = sp;
		range.highest_sp = arch_read_longjmp_sp(registers, bpf_get_current_task_btf());
		if (range.highest_sp - sp > MAX_LONGJMP_DISTANCE) {
			hit->calls->innermost = (struct call_key){};
			return;
		}
	}
	if (!(role & ROLE_THROW) && range.lowest_sp)
		bpf_loop(MAX_UNWOUND_CALLS, end_next_unwound_call, &range, 0);
}

static __always_inline void handle_span(struct probe_hit *hit, bool is_begin)
{
	__u32 *depth = &hit->calls->span_depths[clamp_to_limit(hit->key.function_index,
							       MAX_TIMED_FUNCTIONS - 1)];

	if (!is_begin && !*depth)
		return;
	hit->key.owner = hit->thread->tid;
	hit->key.position = is_begin ? (*depth)++ : --*depth;
	if (is_begin)
		begin_call(hit);
	else
		end_call(hit, CALL_RETURNED);
}

static __always_inline void handle_function_site(struct probe_hit *hit,
						 const struct saved_registers *registers,
						 __u16 role)
{
	hit->key.position = registers->sp;
	if (hit->is_go) {
		__u64 stack_top = 0;

		hit->key.owner = arch_get_goroutine(registers);
		read_user(nullptr, &stack_top, sizeof(stack_top),
			  hit->key.owner + GO_STACK_TOP_OFFSET);
		hit->key.position = stack_top - registers->sp;
	}
	if (role & ROLE_RETURN_SITE)
		handle_return_site(hit, arch_get_pc(registers));
	if (role & ROLE_ENTRY)
		begin_call(hit);
	if (role & ROLE_RESTART) {
		struct open_call *call = bpf_map_lookup_elem(&open_calls, &hit->key);

		if (call)
			call->is_restarting = true;
	}
	if (role & (ROLE_TAIL_CALL | ROLE_POSSIBLE_TAIL_CALL))
		handle_tail_call(hit, registers, role & ROLE_TAIL_CALL);
	if (role & ROLE_RETURN)
		end_call(hit, CALL_RETURNED);
}

SEC("uprobe")
int on_call_site(struct saved_registers *registers)
{
	struct task_struct *task = bpf_get_current_task_btf();
	union probe_cookie cookie = get_probe_cookie(registers);
	struct probe_hit hit = {.time_ns = bpf_ktime_get_boot_ns(),
				.thread = get_probed_thread(task),
				.is_go = cookie.role & ROLE_IN_GO};

	if (!hit.thread)
		return 0;
	hit.calls =
		bpf_task_storage_get(&thread_calls, task, nullptr, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!hit.calls)
		return 0;
	hit.key = (struct call_key){.pid = hit.thread->pid, .function_index = cookie.tag};
	if (cookie.role & (ROLE_THROW | ROLE_CATCH | ROLE_LONGJMP))
		handle_nonlocal_exit(&hit, registers, cookie.role);
	else if (cookie.role & (ROLE_SPAN_BEGIN | ROLE_SPAN_END))
		handle_span(&hit, cookie.role & ROLE_SPAN_BEGIN);
	else
		handle_function_site(&hit, registers, cookie.role);
	return 0;
}
