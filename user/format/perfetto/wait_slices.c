#include "format/perfetto/wait_slices.h"

#include "base/clock.h"
#include "base/hash.h"
#include "profile/wait_frames.h"

/* A shorter wait for a CPU gets a slice only if an arrow ends at it. */
constexpr uint64_t MIN_RUNNABLE_SLICE_NS = 100 * NS_PER_US;
/* Stored times are rounded down to microseconds. */
constexpr uint64_t MAX_SEGMENT_GAP_NS = 2 * NS_PER_US;

struct thread_waits {
	struct sample open; /* the segments so far, joined; `stack` is 0 if there are none */
	uint64_t flow_id;   /* of the arrow that ends at the next runnable slice, or 0 */
	uint64_t wake_ns;
};

static bool are_adjacent(uint64_t end_ns, uint64_t start_ns)
{
	return MIN(end_ns - start_ns, start_ns - end_ns) <= MAX_SEGMENT_GAP_NS;
}

static void send_slice_event(struct wait_slices *slices, uint64_t time_ns,
			     Perfetto__TrackEvent *event)
{
	uint64_t delta_us = time_ns / NS_PER_US - *slices->time_us;

	*slices->time_us += delta_us;
	table_writer_send(slices->tracks->tables,
			  PACKET(WHEN(true, timestamp, delta_us),
				 WHEN(true, sequence_flags, PERFETTO__SEQUENCE_FLAG__NEEDS_STATE),
				 DATA(TRACK_EVENT, track_event, event)));
}

static uint64_t get_wait_track(struct wait_slices *slices, thread_id thread, uint64_t time_ns)
{
	return track_get_thread_child(slices->tracks, thread, "Waits", time_ns);
}

/* Returns the id of the flow that starts at the waker of `wait`. */
static uint64_t write_wake(struct wait_slices *slices, const struct sample *wait, uint64_t track)
{
	struct table_writer *tables = slices->tracks->tables;
	const struct related *waker = profile_get_related(tables->profile, wait->related);
	uint64_t wake_ns = wait->time_ns + wait->weight;
	uint64_t flow_id = XXH3_64bits_withSeed(&wake_ns, sizeof(wake_ns), track) | 1;
	uint32_t stack = stack_writer_add(slices->stacks, tables, waker->stack);
	Perfetto__TrackEvent event =
		PERFETTO(track_event, .type = PERFETTO__TRACK_EVENT_TYPE__INSTANT,
			 .track_uuid = get_wait_track(slices, waker->thread, wake_ns),
			 WHEN(true, name, text_to_bytes("wake")), SOME(callstack_iid, stack),
			 WHEN(stack, callstack_weight, 0), WHEN(true, flow_id, flow_id));

	send_slice_event(slices, wake_ns, &event);
	return flow_id;
}

static void write_slice(struct wait_slices *slices, const struct sample *wait, uint64_t track,
			uint64_t incoming_flow_id)
{
	struct table_writer *tables = slices->tracks->tables;
	string_id lock = wait_labels_find_lock(tables->profile, wait->labels);
	Perfetto__DebugAnnotation waker_annotation =
		PERFETTO(debug_annotation, .name = text_to_bytes("woken_by"),
			 .string_value = text_to_bytes(waker_kind_get_name(wait->waker)));
	Perfetto__DebugAnnotation lock_annotation =
		PERFETTO(debug_annotation, .name = text_to_bytes(LOCK_LABEL_KEY),
			 .string_value = string_to_bytes(tables->profile, lock));
	Perfetto__DebugAnnotation *annotations[] = {&waker_annotation, &lock_annotation};
	Perfetto__TrackEvent begin = PERFETTO(
		track_event, .type = PERFETTO__TRACK_EVENT_TYPE__SLICE_BEGIN, .track_uuid = track,
		WHEN(true, name, text_to_bytes(wait_kind_get_name(wait->wait))),
		WHEN(true, callstack_iid, stack_writer_add(slices->stacks, tables, wait->stack)),
		WHEN(true, callstack_weight, (double)wait->weight),
		SOME(terminating_flow_id, incoming_flow_id), .debug_annotations = annotations,
		.n_debug_annotations = wait->wait == WAIT_RUNNABLE ? 0 : 1 + (lock != 0));
	Perfetto__TrackEvent end = PERFETTO(
		track_event, .type = PERFETTO__TRACK_EVENT_TYPE__SLICE_END, .track_uuid = track);

	send_slice_event(slices, wait->time_ns, &begin);
	send_slice_event(slices, wait->time_ns + wait->weight, &end);
}

static void write_wait(struct wait_slices *slices, struct thread_waits *thread,
		       const struct sample *wait)
{
	bool is_runnable = wait->wait == WAIT_RUNNABLE;
	uint64_t flow_id =
		is_runnable && are_adjacent(thread->wake_ns, wait->time_ns) ? thread->flow_id : 0;

	if (is_runnable && !flow_id && wait->weight < MIN_RUNNABLE_SLICE_NS)
		return;

	uint64_t track = get_wait_track(slices, wait->thread, wait->time_ns);

	write_slice(slices, wait, track, flow_id);
	thread->flow_id = 0;
	thread->wake_ns = wait->time_ns + wait->weight;
	if (!is_runnable && wait->waker == WAKER_THREAD &&
	    profile_get_related(slices->tracks->tables->profile, wait->related)->thread)
		thread->flow_id = write_wake(slices, wait, track);
}

static void write_open_wait(struct wait_slices *slices, struct thread_waits *thread)
{
	if (thread->open.stack)
		write_wait(slices, thread, &thread->open);
	thread->open.stack = 0;
}

void wait_slices_add(struct wait_slices *slices, const struct sample *sample, uint32_t thread_iid)
{
	struct thread_waits *thread = vector_get_or_extend(&slices->threads, thread_iid);
	struct sample *open = &thread->open;

	/* A sampled wait never lasted as long as its weight. */
	if (!(sample->wait_flags & (WAIT_HAS_EARLIER_SEGMENT | WAIT_HAS_LATER_SEGMENT))) {
		if (sample->wait_flags & WAIT_IS_EXACT)
			write_wait(slices, thread, sample);
		return;
	}
	if (open->stack && sample->wait_flags & WAIT_HAS_EARLIER_SEGMENT &&
	    open->wait == sample->wait &&
	    are_adjacent(open->time_ns + open->weight, sample->time_ns)) {
		open->weight = sample->time_ns + sample->weight - open->time_ns;
		open->waker = sample->waker;
		open->related = sample->related;
	} else {
		write_open_wait(slices, thread);
		*open = *sample;
	}
	if (!(sample->wait_flags & WAIT_HAS_LATER_SEGMENT))
		write_open_wait(slices, thread);
}

bool wait_slices_flush_next(struct wait_slices *slices)
{
	if (slices->flushed_count >= slices->threads.count)
		return false;
	write_open_wait(slices, &slices->threads.items[slices->flushed_count++]);
	return true;
}

void wait_slices_clear(struct wait_slices *slices)
{
	vector_deinit(&slices->threads);
	slices->flushed_count = 0;
}
