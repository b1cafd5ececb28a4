#include "format/perfetto/call_slices.h"

static size_t reserve_track(track_end_times *end_times, const struct timed_call *call)
{
	size_t index = 0;

	while (index < end_times->count && end_times->items[index] > call->start_ns)
		index++;
	*vector_get_or_extend(end_times, index) = timed_call_get_end(call);
	return index;
}

static uint64_t get_track(struct call_slices *slices, const struct timed_call *call,
			  uint32_t thread_iid)
{
	char name[96] = "Flame chart (estimated from samples)";

	if (call->can_migrate)
		snprintf(name, sizeof(name), "Concurrent calls %zu",
			 1 + reserve_track(vector_get_or_extend(&slices->end_times, thread_iid),
					   call));
	else if (!call->is_estimated)
		snprintf(name, sizeof(name), "Calls of %.80s",
			 profile_get_string(slices->tracks->tables->profile, call->name));
	return track_get_thread_child(slices->tracks, call->thread, name, call->start_ns);
}

void call_slices_add(struct call_slices *slices, const struct timed_call *call, uint32_t thread_iid)
{
	struct table_writer *tables = slices->tracks->tables;
	ProtobufCBinaryData name = string_to_bytes(tables->profile, call->name);
	Unspool__Call stored = UNSPOOL(
		call, .thread_iid = thread_iid, .name = name, SOME(duration_ns, call->duration_ns),
		SOME(outcome, call->outcome), WHEN(call->count != 1, count, call->count),
		SOME(can_migrate, call->can_migrate));
	Unspool__Note note = UNSPOOL(note, .kind_case = UNSPOOL__NOTE__KIND_CALL, .call = &stored);

	if (!timed_call_has_duration(call)) {
		table_writer_send(tables, PACKET(AT(call->start_ns), .note = &note));
		return;
	}

	uint64_t track = get_track(slices, call, thread_iid);
	Perfetto__TrackEvent begin =
		PERFETTO(track_event, .type = PERFETTO__TRACK_EVENT_TYPE__SLICE_BEGIN,
			 .track_uuid = track, SOME_BYTES(name, name));
	Perfetto__TrackEvent end = PERFETTO(
		track_event, .type = PERFETTO__TRACK_EVENT_TYPE__SLICE_END, .track_uuid = track);

	table_writer_send(tables, PACKET(AT(call->start_ns), DATA(TRACK_EVENT, track_event, &begin),
					 .note = call->is_estimated ? nullptr : &note));
	table_writer_send(
		tables, PACKET(AT(timed_call_get_end(call)), DATA(TRACK_EVENT, track_event, &end)));
}

void call_slices_clear(struct call_slices *slices)
{
	vector_for_each(end_times, &slices->end_times)
		vector_deinit(end_times);
	vector_deinit(&slices->end_times);
}
