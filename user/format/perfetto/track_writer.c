#include "format/perfetto/track_writer.h"

#include "base/clock.h"
#include "base/hash.h"

/* The low byte of a process's uuid is 0, so that uuid + 1 is free for its phase track. */
enum { PHASE_TRACK_OFFSET = 1, UUID_SHIFT = 8 };

struct process_tracks {
	uint64_t uuid;
	uint64_t seen_ns; /* when its state was last seen */
	struct annotation written;
	bool has_phase_track;
};

static void write_track_descriptor(struct track_writer *writer, uint64_t time_ns,
				   Perfetto__TrackDescriptor *track)
{
	table_writer_send(writer->tables,
			  PACKET(AT(time_ns), DATA(TRACK_DESCRIPTOR, track_descriptor, track)));
}

static void write_slice_track(struct track_writer *writer, uint64_t time_ns, uint64_t uuid,
			      uint64_t parent, ProtobufCBinaryData name)
{
	Perfetto__TrackDescriptor track = PERFETTO(
		track_descriptor, .uuid = uuid, SOME_BYTES(name, name), SOME(parent_uuid, parent));

	write_track_descriptor(writer, time_ns, &track);
}

static void send_event(struct track_writer *writer, uint64_t time_ns, Perfetto__TrackEvent *event)
{
	table_writer_send(writer->tables,
			  PACKET(AT(time_ns), DATA(TRACK_EVENT, track_event, event)));
}

static void begin_slice(struct track_writer *writer, uint64_t time_ns, uint64_t track,
			ProtobufCBinaryData name)
{
	Perfetto__TrackEvent event =
		PERFETTO(track_event, .type = PERFETTO__TRACK_EVENT_TYPE__SLICE_BEGIN,
			 .track_uuid = track, SOME_BYTES(name, name));

	send_event(writer, time_ns, &event);
}

static void end_slice(struct track_writer *writer, uint64_t time_ns, uint64_t track)
{
	Perfetto__TrackEvent event = PERFETTO(
		track_event, .type = PERFETTO__TRACK_EVENT_TYPE__SLICE_END, .track_uuid = track);

	send_event(writer, time_ns, &event);
}

/* Stable across segments and files. Perfetto treats a new uuid as reuse of the pid. */
static uint64_t compute_process_uuid(const struct process *process)
{
	uint64_t hash =
		XXH3_64bits_withSeed(&process->start_ns, sizeof(process->start_ns), process->pid);

	return (hash >> 2 * UUID_SHIFT | 1) << UUID_SHIFT;
}

/* Sample times are integer microseconds, and must not precede their descriptors. */
static uint64_t round_down_to_us(uint64_t time_ns)
{
	return time_ns - time_ns % NS_PER_US;
}

static void write_process_name(struct track_writer *writer, const struct process *process,
			       uint64_t time_ns)
{
	ProtobufCBinaryData line =
		string_to_bytes(writer->tables->profile, process->command_line ?: process->name);
	scoped(vector) VECTOR(ProtobufCBinaryData) arguments = {0};

	for (size_t offset = 0, length; offset < line.len; offset += length + 1) {
		length = strnlen((const char *)line.data + offset, line.len - offset);
		vector_push(&arguments, make_bytes(line.data + offset, length));
	}

	Perfetto__TreeProcess entry = PERFETTO(
		tree_process, .pid = process->pid, .ppid = process->parent_pid, .uid = process->uid,
		.n_cmdline = arguments.count, .cmdline = arguments.items);
	Perfetto__ProcessTree tree = PERFETTO(process_tree, .process = &entry);

	table_writer_send(writer->tables,
			  PACKET(AT(time_ns), DATA(PROCESS_TREE, process_tree, &tree)));
}

static struct process_tracks *get_process_tracks(struct track_writer *writer, process_id id,
						 uint64_t time_ns)
{
	uint32_t *index = vector_get_or_extend(&writer->uuid_of_process, id);

	if (*index)
		return &writer->processes.items[*index];

	const struct process *process = profile_get_process(writer->tables->profile, id);
	uint64_t uuid = compute_process_uuid(process);

	*index = intern_add(&writer->uuids, &uuid, sizeof(uuid));

	struct process_tracks *tracks = vector_get_or_extend(&writer->processes, *index);

	if (!tracks->uuid) {
		Perfetto__ProcessDescriptor descriptor =
			PERFETTO(process_descriptor, .pid = process->pid,
				 SOME(start_timestamp_ns, process->start_ns));

		tracks->uuid = uuid;
		write_track_descriptor(
			writer,
			round_down_to_us(MIN(MAX(process->start_ns, writer->start_ns), time_ns)),
			&(Perfetto__TrackDescriptor)PERFETTO(track_descriptor, .uuid = uuid,
							     .process = &descriptor));
	}
	write_process_name(writer, process, round_down_to_us(time_ns));
	return tracks;
}

void track_write_thread(struct track_writer *writer, thread_id id, uint64_t time_ns)
{
	const struct profile *profile = writer->tables->profile;
	const struct thread *thread = profile_get_thread(profile, id);
	ProtobufCBinaryData name = string_to_bytes(profile, thread->name);
	Perfetto__TreeThread entry =
		PERFETTO(tree_thread, .tid = thread->tid, SOME_BYTES(name, name),
			 .tgid = profile_get_process(profile, thread->process)->pid);
	Perfetto__ProcessTree tree = PERFETTO(process_tree, .thread = &entry);

	get_process_tracks(writer, thread->process, time_ns);
	table_writer_send(writer->tables, PACKET(AT(round_down_to_us(time_ns)),
						 DATA(PROCESS_TREE, process_tree, &tree)));
}

/* Returns true if `uuid` is new in the segment. */
static bool add_uuid(struct track_writer *writer, uint64_t uuid)
{
	uint32_t previous_count = intern_get_count(&writer->uuids);

	return intern_add(&writer->uuids, &uuid, sizeof(uuid)) > previous_count;
}

uint64_t track_get_thread_child(struct track_writer *writer, thread_id id, const char *name,
				uint64_t time_ns)
{
	const struct thread *thread = profile_get_thread(writer->tables->profile, id);
	const struct process *process =
		profile_get_process(writer->tables->profile, thread->process);
	uint64_t parent = XXH3_64bits_withSeed(&thread->tid, sizeof(thread->tid),
					       compute_process_uuid(process)) |
			  UINT64_C(1) << 62;
	uint64_t child = XXH3_64bits_withSeed(name, strlen(name), parent) | UINT64_C(1) << 62;

	if (!add_uuid(writer, child))
		return child;

	Perfetto__TrackThread descriptor =
		PERFETTO(track_thread, .pid = process->pid, .tid = thread->tid);

	time_ns = round_down_to_us(time_ns);
	write_track_descriptor(writer, time_ns,
			       &(Perfetto__TrackDescriptor)PERFETTO(
				       track_descriptor, .uuid = parent, .thread = &descriptor));
	write_slice_track(writer, time_ns, child, parent, text_to_bytes(name));
	return child;
}

static void write_phase_slices(struct track_writer *writer, struct process_tracks *tracks,
			       enum phase phase, uint64_t time_ns)
{
	uint64_t track = tracks->uuid + PHASE_TRACK_OFFSET;

	if (!tracks->has_phase_track)
		write_slice_track(writer, time_ns, track, tracks->uuid, text_to_bytes("Phase"));
	tracks->has_phase_track = true;
	if (tracks->written.phase != PHASE_UNKNOWN)
		end_slice(writer, time_ns, track);
	if (phase != PHASE_UNKNOWN)
		begin_slice(writer, time_ns, track, text_to_bytes(phase_get_name(phase)));
}

static uint64_t compute_activity_uuid(const struct process_tracks *tracks, unsigned bit,
				      ProtobufCBinaryData name)
{
	return XXH3_64bits_withSeed(name.data, name.len, tracks->uuid + bit) | UINT64_C(1) << 62;
}

static void write_activity_slices(struct track_writer *writer, const struct process_tracks *tracks,
				  activities_id id, uint64_t time_ns)
{
	const struct profile *profile = writer->tables->profile;
	const struct activities *before =
		profile_get_activities(profile, tracks->written.activities);
	const struct activities *after = profile_get_activities(profile, id);

	for (unsigned bit = 0; bit < MAX_ACTIVITIES; bit++) {
		if (before->names[bit] == after->names[bit])
			continue;
		if (before->names[bit])
			end_slice(
				writer, time_ns,
				compute_activity_uuid(
					tracks, bit, string_to_bytes(profile, before->names[bit])));
		if (!after->names[bit])
			continue;

		ProtobufCBinaryData name = string_to_bytes(profile, after->names[bit]);
		uint64_t track = compute_activity_uuid(tracks, bit, name);

		if (add_uuid(writer, track))
			write_slice_track(writer, time_ns, track, tracks->uuid, name);
		begin_slice(writer, time_ns, track, name);
	}
}

static void update_slices(struct track_writer *writer, struct process_tracks *tracks,
			  struct annotation current, uint64_t time_ns)
{
	if (current.phase != tracks->written.phase)
		write_phase_slices(writer, tracks, current.phase, round_down_to_us(time_ns));
	if (current.activities != tracks->written.activities)
		write_activity_slices(writer, tracks, current.activities,
				      round_down_to_us(time_ns));
	tracks->written = current;
}

/*
 * A wait's state is read at its end. Only a running thread changes the state, so a new one is
 * dated back to when the wait began or the process was last seen, whichever is later.
 */
void track_write_annotation(struct track_writer *writer, const struct sample *sample)
{
	process_id process = profile_get_thread(writer->tables->profile, sample->thread)->process;
	struct process_tracks *tracks = get_process_tracks(writer, process, sample->time_ns);
	bool is_wait = sample->wait != WAIT_NONE;
	uint64_t end_ns = sample->time_ns + (is_wait ? sample->weight : 0);
	struct annotation current = {sample->activities, sample->phase};

	if (end_ns < tracks->seen_ns)
		return;
	/* A thread that blocked before another called exit() still reports the earlier phase. */
	if (is_wait && tracks->written.phase == PHASE_SHUTDOWN)
		current.phase = PHASE_SHUTDOWN;
	update_slices(writer, tracks, current, MAX(sample->time_ns, tracks->seen_ns));
	tracks->seen_ns = end_ns;
}

void track_write_exit(struct track_writer *writer, const struct process_exit *exit)
{
	uint64_t uuid =
		compute_process_uuid(profile_get_process(writer->tables->profile, exit->process));
	struct process_tracks *tracks = vector_get_or_extend(
		&writer->processes, intern_find(&writer->uuids, &uuid, sizeof(uuid)));

	tracks->seen_ns = MAX(tracks->seen_ns, exit->time_ns);
	update_slices(writer, tracks, (struct annotation){0}, tracks->seen_ns);
}

void track_write_reading(struct track_writer *writer, const struct system_reading *reading)
{
	static const char *const names[SYSTEM_MEASURE_COUNT] = {
		[SYSTEM_LOAD_AVERAGE] = "Load average",
		[SYSTEM_CPU_UTILIZATION] = "CPU utilization",
		[SYSTEM_ON_MAINS] = "On mains power",
		[SYSTEM_BOOTING] = "Booting",
		[SYSTEM_DISPLAY_ON] = "Display on",
		[SYSTEM_CAMERA_ACTIVE] = "Camera active",
	};
	uint64_t uuid = FIRST_SYSTEM_TRACK + reading->measure;
	Perfetto__CounterDescriptor counter =
		PERFETTO(counter_descriptor, WHEN(reading->measure == SYSTEM_CPU_UTILIZATION,
						  unit_name, text_to_bytes("%")));
	Perfetto__TrackDescriptor track =
		PERFETTO(track_descriptor, .uuid = uuid, .counter = &counter,
			 WHEN(true, name, text_to_bytes(names[reading->measure])));
	Perfetto__TrackEvent event =
		PERFETTO(track_event, .type = PERFETTO__TRACK_EVENT_TYPE__COUNTER,
			 .track_uuid = uuid, WHEN(true, double_counter_value, reading->value));

	if (!(writer->described_measures >> reading->measure & 1))
		write_track_descriptor(writer, reading->time_ns, &track);
	writer->described_measures |= 1U << reading->measure;
	send_event(writer, reading->time_ns, &event);
}

void track_write_pause(struct track_writer *writer, const struct pause *pause)
{
	write_slice_track(writer, pause->start_ns, PAUSE_TRACK, 0, text_to_bytes("Sampling"));
	begin_slice(writer, pause->start_ns, PAUSE_TRACK, text_to_bytes("paused"));
	end_slice(writer, pause->end_ns, PAUSE_TRACK);
}

void track_writer_end_slices(struct track_writer *writer)
{
	vector_for_each(tracks, &writer->processes)
		update_slices(writer, tracks, (struct annotation){0}, tracks->seen_ns);
}

void track_writer_clear(struct track_writer *writer)
{
	intern_table_release(&writer->uuids);
	vector_deinit(&writer->processes);
	vector_deinit(&writer->uuid_of_process);
	writer->described_measures = 0;
}
