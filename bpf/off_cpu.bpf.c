// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Off-CPU time. A context switch only stores a timestamp. If the wait that it ends is selected, the
 * thread copies its own stack as it resumes, before the stack changes. A periodic sweep finds
 * ongoing waits and reports them in segments, of which only the first has a stack.
 *
 * The blocked part of a wait is selected at the wake, when the waker's stack can still be copied.
 * The runnable part after it is selected when the thread gets a CPU.
 */
#include "lib/descriptors.h"
#include "lib/rate.h"
#include "lib/sample_output.h"
#include "lib/targets.h"
#include "lib/user_state.h"
#include "lib/wakers.h"
#include "runtime/runtimes.h"

/* A thread's total has an error of up to one stride, so the stride has an upper bound. */
enum { MIN_WAIT_STRIDE_NS = 100000, MAX_WAIT_STRIDE_NS = 100000000 };

constexpr __u64 RUNNABLE_WEIGHT_UNKNOWN = ~0ULL;

/* Returns the weight with which to record `length_ns` of waiting time, or 0. */
static __always_inline __u64 select_wait_time(struct thread_state *thread,
					      const struct cpu_state *cpu, __u64 length_ns)
{
	/* Uniform over tids, so that threads which exit within a stride have an unbiased total. */
	__u8 phase = thread->tid * 0x9e3779b9U >> 24;

	return accumulate_weight(&thread->unsampled_wait_ns, length_ns,
				 MAX(cpu->wait_rate.stride, MIN_WAIT_STRIDE_NS), phase);
}

static __always_inline void count_selected_wait(struct cpu_state *cpu, __u64 now)
{
	adapt_stride(&cpu->wait_rate, now, MIN_WAIT_STRIDE_NS);
	cpu->wait_rate.stride = MIN(cpu->wait_rate.stride, MAX_WAIT_STRIDE_NS);
}

/* For a wait whose blocked part on_waking() has seen. */
static __always_inline void select_runnable_part(struct thread_state *thread, struct cpu_state *cpu,
						 __u64 now)
{
	struct pending_wait *wait = &cpu->pending_wait;
	__u64 blocked_ns = thread->wake.time_ns - wait->start_ns;
	__u64 runnable_ns = now - MIN(thread->wake.time_ns, now);
	/* A sweep may have moved start_ns since the wake. */
	__u64 blocked_weight =
		wait->flags & SAMPLE_WAIT_WAS_SWEPT ? blocked_ns : thread->wake.blocked_weight;

	if (blocked_weight == blocked_ns) {
		wait->runnable_weight = runnable_ns;
	} else {
		wait->runnable_weight = select_wait_time(thread, cpu, runnable_ns);
		wait->flags &= ~SAMPLE_WAIT_IS_EXACT;
	}
	wait->weight = blocked_weight + wait->runnable_weight;
	if (blocked_weight || !wait->weight)
		return;
	wait->start_ns = thread->wake.time_ns;
	wait->flags =
		SAMPLE_WAIT_RUNNABLE | (wait->weight == runnable_ns ? SAMPLE_WAIT_IS_EXACT : 0);
	count_selected_wait(cpu, now);
}

/* For a thread that was preempted, woken before it had left its CPU, or swept after its wake. */
static __always_inline void select_whole_wait(struct thread_state *thread, struct cpu_state *cpu,
					      __u64 now)
{
	struct pending_wait *wait = &cpu->pending_wait;
	__u64 length_ns = MAX(now, wait->start_ns + 1) - wait->start_ns;

	wait->weight = wait->flags & SAMPLE_WAIT_WAS_SWEPT ?
			       length_ns :
			       select_wait_time(thread, cpu, length_ns);
	if (!wait->weight)
		return;
	wait->runnable_weight = thread->wake.time_ns ? wait->weight : RUNNABLE_WEIGHT_UNKNOWN;
	wait->length_ns = length_ns;
	if (wait->weight != length_ns)
		wait->flags &= ~SAMPLE_WAIT_IS_EXACT;
	count_selected_wait(cpu, now);
}

/* Returns the flags of a wait whose thread_state.waiting_since is `since`. */
static __always_inline __u32 get_segment_flags(__u64 since)
{
	return (since & WAIT_WAS_SWEPT ? SAMPLE_WAIT_WAS_SWEPT : 0) |
	       (since >= shared.sampling_since_ns ? SAMPLE_WAIT_IS_EXACT : 0);
}

static __always_inline void end_wait(struct thread_state *thread, struct cpu_state *cpu, __u64 now)
{
	__u64 since = __sync_lock_test_and_set(&thread->waiting_since, NOT_WAITING);
	__u64 start = MAX(since, shared.sampling_since_ns);

	if (since == NOT_WAITING || !shared.sampling_since_ns ||
	    (start >= now && !(since & WAIT_WAS_SWEPT)))
		return;
	cpu->pending_wait.start_ns = start;
	cpu->pending_wait.flags = thread->wait_flags | get_segment_flags(since);
	if (thread->wake.time_ns > start)
		select_runnable_part(thread, cpu, now);
	else
		select_whole_wait(thread, cpu, now);
}

/* For a thread that is leaving its CPU. Its wait is still open if its switch-in was not seen. */
static __always_inline void count_missed_wait(const struct thread_state *thread,
					      struct cpu_state *cpu)
{
	__u64 start = MAX(thread->waiting_since, shared.sampling_since_ns);

	if (thread->waiting_since == NOT_WAITING || !thread->wake.blocked_weight ||
	    !shared.sampling_since_ns || thread->wake.time_ns <= start)
		return;
	cpu->lost[RING_CLASS_WAITS].weight += thread->wake.blocked_weight;
	cpu->lost[RING_CLASS_WAITS].count++;
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *arguments)
{
	bool is_preempted = (__u8)arguments[0];
	struct task_struct *previous = (void *)arguments[1];
	struct task_struct *next = (void *)arguments[2];
	struct thread_state *previous_thread =
		previous->pid ? find_recorded_thread(previous) : nullptr;
	struct thread_state *next_thread = next->pid ? find_recorded_thread(next) : nullptr;

	if (!previous_thread) {
		barrier_var(next_thread); /* Linux 6.1 rejects a bitwise OR of the two pointers */
		if (!next_thread)
			return 0;
	}

	struct cpu_state *cpu = get_cpu_state();
	__u64 now = bpf_ktime_get_boot_ns();

	if (!cpu)
		return 0;
	cpu->pending_wait.weight = 0;
	if (previous_thread) {
		count_missed_wait(previous_thread, cpu);
		count_cpu_time(previous_thread, now);
		previous_thread->running_since = 0;
		begin_wait(previous_thread, previous, is_preempted, now);
	}
	if (next_thread) {
		next_thread->running_since = now;
		end_wait(next_thread, cpu, now);
	}
	return 0;
}

static __always_inline __u32 get_wait_flags(__u32 state_flags, bool continues)
{
	return SAMPLE_IN_KERNEL | SAMPLE_WAIT | state_flags |
	       (continues ? SAMPLE_WAIT_CONTINUES : 0);
}

static __always_inline void capture_user_state(const struct sampled_task *sampled)
{
	if (begin_user_state(sampled))
		capture_runtime_state(sampled);
	finish_user_state(sampled);
}

static __always_inline void capture_wait_state(const struct sampled_task *sampled, void *context)
{
	struct sample_header *head = &sampled->scratch->record.head;
	const __u32 mask = SAMPLE_HAS_USER_STATE | SAMPLE_32_BIT | SAMPLE_WAIT_RUNNABLE;

	capture_kernel_stack(sampled, context);
	capture_user_state(sampled);
	if ((head->flags & mask) == SAMPLE_HAS_USER_STATE && is_waiting_on_pipe(sampled))
		head->flags |= SAMPLE_WAIT_ON_PIPE;
}

/* Returns the time of the record that has the stack of `waker`, or 0 if the ring is full. */
static __always_inline __u64 submit_waker(void *context, struct sampled_task *waker,
					  struct broadcast *broadcast, __u64 now)
{
	void *ring = get_ring(RING_CLASS_WAITS);

	waker->scratch = get_scratch(RING_CLASS_WAITS);
	if (!ring || !waker->scratch)
		return 0;

	__u64 wake_count = count_broadcast_wake(waker, broadcast, now);

	if (wake_count > BROADCAST_MIN_WAKES)
		return broadcast->record_ns;
	broadcast->record_ns = 0;
	/* The rest of the ring is reserved for waits. */
	if (bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) > settings.ring_size / 4 * 3)
		return 0;
	capture_header(waker, 0,
		       SAMPLE_IN_KERNEL | SAMPLE_WAKE |
			       (wake_count == BROADCAST_MIN_WAKES ? SAMPLE_WAKE_IS_SHARED : 0));
	/* The scheduler's lock is held, so the kernel's part is copied only if there is no other.
	 */
	capture_user_state(waker);
	if (!(waker->scratch->record.head.flags & SAMPLE_HAS_USER_STATE))
		capture_kernel_stack(waker, context);
	if (submit_sample(waker->scratch, ring))
		broadcast->record_ns = waker->scratch->record.head.header.time_ns;
	return broadcast->record_ns;
}

static __always_inline void record_waker(void *context, struct cpu_state *cpu, __u64 now,
					 struct waker_reference *out)
{
	struct sampled_task waker = {.task = bpf_get_current_task_btf()};

	out->kind = identify_waker(context, cpu, &waker);
	if (!waker.thread)
		return;
	out->tid = waker.thread->tid;
	out->record_ns = submit_waker(context, &waker, &cpu->broadcast, now);
}

/* Runs in the waker's context, with interrupts disabled. */
SEC("tp_btf/sched_waking")
int on_waking(__u64 *arguments)
{
	struct thread_state *thread = find_recorded_thread((void *)arguments[0]);

	if (!thread || thread->wake.time_ns || thread->wait_flags == SAMPLE_WAIT_RUNNABLE)
		return 0;

	struct cpu_state *cpu = get_cpu_state();
	__u64 since = *(volatile __u64 *)&thread->waiting_since;
	__u64 start = MAX(since, shared.sampling_since_ns);
	__u64 now = bpf_ktime_get_boot_ns();

	if (!cpu || since == NOT_WAITING || !shared.sampling_since_ns || start >= now)
		return 0;
	thread->wake.blocked_weight =
		since & WAIT_WAS_SWEPT ? now - start : select_wait_time(thread, cpu, now - start);
	if (thread->wake.blocked_weight) {
		count_selected_wait(cpu, now);
		record_waker(arguments, cpu, now, &thread->wake.waker);
	}
	/* Last, because a sweep on another CPU then reads the waker. */
	*(volatile __u64 *)&thread->wake.time_ns = now;
	return 0;
}

static __always_inline int set_is_in_timer(bool is_in_timer)
{
	struct cpu_state *cpu = get_cpu_state();

	if (cpu)
		cpu->is_in_timer = is_in_timer;
	return 0;
}

SEC("raw_tp/hrtimer_expire_entry")
int on_hrtimer_entry(void *context)
{
	return set_is_in_timer(true);
}

SEC("raw_tp/hrtimer_expire_exit")
int on_hrtimer_exit(void *context)
{
	return set_is_in_timer(false);
}

SEC("raw_tp/timer_expire_entry")
int on_timer_entry(void *context)
{
	return set_is_in_timer(true);
}

SEC("raw_tp/timer_expire_exit")
int on_timer_exit(void *context)
{
	return set_is_in_timer(false);
}

/* A swept stack is captured again if the process's settings have changed since. */
static __always_inline bool has_current_stack(const struct sampled_task *sampled)
{
	return sampled->thread->swept_revision == get_process_settings(sampled)->revision;
}

/* Returns the share of `wait` after the wake, as in struct sample_header. */
static __always_inline __u32 get_runnable_share(const struct sampled_task *sampled,
						const struct pending_wait *wait)
{
	/* At least 1, because a viewer's arrow from the waker ends at the runnable part. */
	if (wait->runnable_weight != RUNNABLE_WEIGHT_UNKNOWN)
		return MAX((wait->runnable_weight << 16) / wait->weight, wait->runnable_weight > 0);

	__u64 delay_ns = get_run_delay(sampled->task) - sampled->thread->run_delay_ns;

	return (MIN(delay_ns, wait->length_ns) << 16) / wait->length_ns;
}

static __always_inline void submit_wait(void *context, struct cpu_state *cpu)
{
	const struct pending_wait *wait = &cpu->pending_wait;
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread_state *thread = find_thread_state(task);
	struct sampled_task sampled = {
		.task = task, .thread = thread, .scratch = get_scratch(RING_CLASS_WAITS)};
	void *ring = get_ring(RING_CLASS_WAITS);

	if (!thread || !sampled.scratch || !ring)
		return;

	struct sample_header *head = &sampled.scratch->record.head;
	bool continues = wait->flags & SAMPLE_WAIT_WAS_SWEPT && has_current_stack(&sampled);

	capture_header(&sampled, wait->weight, get_wait_flags(wait->flags, continues));
	head->wait_start_ns = wait->start_ns;
	head->runnable_share = get_runnable_share(&sampled, wait);
	head->waker = thread->wake.waker;
	if (!continues)
		capture_wait_state(&sampled, context);
	if (!(continues ? submit_sample_header(sampled.scratch, ring) :
			  submit_sample(sampled.scratch, ring))) {
		cpu->lost[RING_CLASS_WAITS].weight += wait->weight;
		cpu->lost[RING_CLASS_WAITS].count++;
	}
}

/* On a busy Linux 7.3, on_switch() was seen to miss about one switch-in in 10,000. */
static __always_inline void recover_missed_switch(struct cpu_state *cpu)
{
	struct thread_state *thread = find_thread_state(bpf_get_current_task_btf());

	if (!thread || thread->waiting_since == NOT_WAITING ||
	    (!thread->wake.time_ns && thread->wait_flags != SAMPLE_WAIT_RUNNABLE))
		return;
	thread->running_since = bpf_ktime_get_boot_ns();
	end_wait(thread, cpu, thread->running_since);
}

/* On sched_exit_tp from Linux 6.16; before that, a kprobe on finish_task_switch(). */
SEC("raw_tp")
int on_resume(void *context)
{
	struct cpu_state *cpu = get_cpu_state();

	if (!cpu)
		return 0;
	if (!cpu->pending_wait.weight)
		recover_missed_switch(cpu);
	if (cpu->pending_wait.weight) {
		submit_wait(context, cpu);
		cpu->pending_wait.weight = 0;
	}
	return 0;
}

/*
 * If on_waking() has not seen a thread's wake, its time is known only once the thread runs. So such
 * a thread is skipped once, unless shared.sweep_age_ns is 0, and counts as runnable if the next
 * sweep finds it unchanged.
 */
static __always_inline bool choose_swept_state(const struct sampled_task *sampled, __u32 *flags)
{
	struct thread_state *thread = sampled->thread;

	*flags = get_wait_state_flags(sampled->task);
	if (thread->wake.time_ns) {
		*flags = thread->wait_flags;
		return true;
	}
	if (*flags != SAMPLE_WAIT_RUNNABLE || thread->wait_flags == SAMPLE_WAIT_RUNNABLE ||
	    thread->was_seen_woken)
		return true;
	thread->was_seen_woken = true;
	*flags = thread->wait_flags;
	return !shared.sweep_age_ns;
}

/* Sets the times in `head` for a segment from `start_ns` until now. */
static __always_inline void finish_segment(struct sample_header *head,
					   const struct thread_state *thread, __u64 start_ns)
{
	__u64 wake_ns = *(const volatile __u64 *)&thread->wake.time_ns;
	__u64 now = bpf_ktime_get_boot_ns();

	head->header.time_ns = now;
	head->wait_start_ns = start_ns;
	head->weight = now - start_ns;
	head->waker = (struct waker_reference){};
	if (wake_ns > start_ns)
		head->waker = thread->wake.waker;
	if (wake_ns)
		head->runnable_share =
			MAX(((now - MIN(MAX(wake_ns, start_ns), now)) << 16) / head->weight, 1);
}

/* Reading another task's memory can block, so sweeps have their own ring class. */
SEC("iter.s/task")
int sweep_waits(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct thread_state *thread = task ? find_recorded_thread(task) : nullptr;

	if (!task || !thread || task->flags & PF_EXITING || !shared.sampling_since_ns)
		return 0;

	struct sampled_task sampled = {.task = task,
				       .remote = task,
				       .thread = thread,
				       .scratch = get_scratch(RING_CLASS_SWEEPS)};
	void *ring = get_ring(RING_CLASS_SWEEPS);
	__u64 since = *(volatile __u64 *)&thread->waiting_since;
	__u64 start = MAX(since, shared.sampling_since_ns);
	__u32 state_flags;

	if (!sampled.scratch || !ring || since == NOT_WAITING ||
	    start + shared.sweep_age_ns >= bpf_ktime_get_boot_ns() ||
	    !choose_swept_state(&sampled, &state_flags))
		return 0;

	struct sample_header *head = &sampled.scratch->record.head;
	struct bpf_dynptr record;
	__u32 size = sizeof(*head);
	__u32 revision = get_process_settings(&sampled)->revision;
	bool continues = since & WAIT_WAS_SWEPT && has_current_stack(&sampled);

	capture_header(&sampled, 0,
		       get_wait_flags(state_flags, continues) | get_segment_flags(since) |
			       SAMPLE_WAIT_IS_OPEN);
	if (!continues) {
		capture_wait_state(&sampled, nullptr);
		size = get_record_size(&sampled.scratch->record);
	}
	if (bpf_ringbuf_reserve_dynptr(ring, size, 0, &record)) {
		shared.sweep_is_incomplete = true;
		bpf_ringbuf_discard_dynptr(&record, BPF_RB_FORCE_WAKEUP);
		return 0;
	}
	if (!continues)
		write_record(&record, sampled.scratch, task);
	/*
	 * The sweep can be preempted before it submits. A wait that ends meanwhile is read first,
	 * so it needs its own stack.
	 */
	thread->swept_revision = ~revision;
	finish_segment(head, thread, start);
	bpf_dynptr_write(&record, 0, head, sizeof(*head), 0);
	/* If the thread has woken meanwhile, the copy may be torn, and its wait is counted. */
	if (__sync_val_compare_and_swap(&thread->waiting_since, since,
					head->header.time_ns | WAIT_WAS_SWEPT) == since)
		bpf_ringbuf_submit_dynptr(&record, get_wakeup_flag(ring));
	else
		bpf_ringbuf_discard_dynptr(&record, BPF_RB_NO_WAKEUP);
	thread->swept_revision = revision;
	return 0;
}
