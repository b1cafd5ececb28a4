#include "format/perfetto/header_writer.h"

#include "base/clock.h"

/* Perfetto detects a file's type from this many bytes, so they must contain no name. */
enum { TYPE_DETECTION_SIZE = 128 };

#define WALL_CLOCK_UNIT "wall-ns"

struct snapshot {
	Perfetto__ClockSnapshot message;
	Perfetto__Clock clocks[4];
	Perfetto__Clock *list[4];
};

struct file_clocks file_clocks_from_recording(const struct recording *recording)
{
	uint64_t start_ns = recording->start_ns;

	return (struct file_clocks){
		.boottime_us = start_ns / NS_PER_US,
		.suspended_us =
			(start_ns - MIN(recording->start_monotonic_ns, start_ns)) / NS_PER_US,
		.boot_realtime_ns =
			recording->start_realtime_ns - MIN(start_ns, recording->start_realtime_ns),
	};
}

static void build_snapshot(const struct file_clocks *clocks, bool with_deltas, struct snapshot *out)
{
	uint64_t now_ns = clocks->boottime_us * NS_PER_US;

	*out = (struct snapshot){
		.message = PERFETTO(
			clock_snapshot, .primary_trace_clock = PERFETTO__CLOCK_ID__BOOTTIME,
			.n_clocks = ARRAY_SIZE(out->list) - !with_deltas, .clocks = out->list),
		.clocks =
			{
				PERFETTO(clock, .clock_id = PERFETTO__CLOCK_ID__BOOTTIME,
					 .timestamp = now_ns),
				PERFETTO(clock, .clock_id = PERFETTO__CLOCK_ID__MONOTONIC,
					 .timestamp = now_ns - clocks->suspended_us * NS_PER_US),
				PERFETTO(clock, .clock_id = PERFETTO__CLOCK_ID__REALTIME,
					 .timestamp = now_ns + clocks->boot_realtime_ns),
				PERFETTO(clock, .clock_id = PERFETTO__CLOCK_ID__DELTAS,
					 .timestamp = clocks->boottime_us,
					 WHEN(true, is_incremental, true),
					 WHEN(true, unit_multiplier_ns, NS_PER_US)),
			},
	};
	for (size_t i = 0; i < ARRAY_SIZE(out->list); i++)
		out->list[i] = &out->clocks[i];
}

void header_write_file(struct block_writer *blocks, const struct file_clocks *clocks)
{
	static const uint8_t marker[] = {0x82, 0x47, 0x7a, 0x76, 0xb2, 0x8d, 0x42, 0xba,
					 0x81, 0xdc, 0x33, 0x32, 0x6d, 0x57, 0xa0, 0x79};
	Perfetto__TraceUuid uuid = PERFETTO(trace_uuid);
	struct snapshot snapshot;

	build_snapshot(clocks, false, &snapshot);
	arc4random_buf(&uuid.msb, sizeof(uuid.msb));
	arc4random_buf(&uuid.lsb, sizeof(uuid.lsb));
	block_writer_add(blocks, PACKET(DATA(CLOCK_SNAPSHOT, clock_snapshot, &snapshot.message),
					NOTE(FORMAT_VERSION, format_version, FORMAT_VERSION)));
	block_writer_add(blocks, PACKET(DATA(TRACE_UUID, trace_uuid, &uuid)));
	while (blocks->packets.size < TYPE_DETECTION_SIZE)
		block_writer_add(blocks, PACKET(DATA(SYNCHRONIZATION_MARKER, synchronization_marker,
						     make_bytes(marker, sizeof(marker)))));
	block_writer_flush_plain(blocks);
}

static void send_with_recording(struct table_writer *tables, Perfetto__TracePacket *packet,
				const struct recording *recording)
{
	size_t count = recording->label_count;
	scoped(memory) Unspool__Label *labels = alloc_zeroed(count + 1, sizeof(*labels));
	scoped(vector) VECTOR(Unspool__Label *) list = {0};

	for (size_t i = 0; i < count; i++) {
		labels[i] = (Unspool__Label)UNSPOOL(
			label, .key = text_to_bytes(recording->labels[i].key),
			.value = text_to_bytes(recording->labels[i].value));
		vector_push(&list, &labels[i]);
	}

	Unspool__SampleType types[MAX_SAMPLE_TYPES];
	Unspool__SampleType *type_list[MAX_SAMPLE_TYPES];

	for (size_t i = 0; i < recording->types.count; i++) {
		const struct sample_type *type = &recording->types.items[i];

		types[i] = (Unspool__SampleType)UNSPOOL(
			sample_type, .name = text_to_bytes(type->name),
			.unit = text_to_bytes(type->unit), .aggregation = type->aggregation);
		type_list[i] = &types[i];
	}

	Unspool__Recording stored = UNSPOOL(
		recording, .start_ns = recording->start_ns,
		.start_realtime_ns = recording->start_realtime_ns,
		.start_monotonic_ns = recording->start_monotonic_ns,
		.event_name = text_to_bytes(recording->event_name),
		.n_sample_types = recording->types.count, .sample_types = type_list,
		SOME(default_type, recording->types.default_index),
		.frequency = recording->frequency, .period = recording->period,
		.cpu_count = recording->cpu_count, .host_name = text_to_bytes(recording->host_name),
		.kernel_release = text_to_bytes(recording->kernel_release),
		.machine = text_to_bytes(recording->machine), .n_labels = count,
		.labels = list.items, SOME(heap_session_id, recording->heap.session_id),
		SOME(heap_is_attached, recording->heap.is_attached),
		.has_has_full_command_lines = recording->has_full_command_lines,
		.has_full_command_lines = recording->has_full_command_lines);
	Unspool__Note note =
		UNSPOOL(note, .kind_case = UNSPOOL__NOTE__KIND_RECORDING, .recording = &stored);
	Perfetto__TracePacket extended = *packet;

	extended.note = &note;
	table_writer_send(tables, &extended);
}

static void define_measure(struct table_writer *tables, uint64_t iid, const char *name)
{
	scoped(memory) char *title = alloc_printf("%s (ns)", name);

	table_writer_define(
		tables, ENTRY(WEIGHT_DESCRIPTOR),
		&(Perfetto__WeightDescriptor)PERFETTO(weight_descriptor, WHEN(true, iid, iid),
						      .name = text_to_bytes(title),
						      .unit_str = text_to_bytes(WALL_CLOCK_UNIT)));
}

static void define_wall_clock_measures(struct table_writer *tables)
{
	for (enum wait_kind kind = 0; kind < WAIT_KIND_COUNT; kind++)
		define_measure(tables, FIRST_WAIT_KIND_MEASURE + kind, wait_kind_get_name(kind));
	define_measure(tables, OFF_CPU_MEASURE, "off-cpu");
	table_writer_send_definitions(tables);
}

void header_write_segment(struct table_writer *tables, const struct file_clocks *clocks,
			  const struct recording *recording)
{
	Perfetto__Timebase timebase =
		PERFETTO(timebase, .name = text_to_bytes(recording->event_name),
			 SOME(frequency, recording->frequency),
			 WHEN(!recording->frequency, period, recording->period));
	Perfetto__PerfSampleDefaults on_cpu = PERFETTO(perf_sample_defaults, .timebase = &timebase);
	/* With the standard unit of nanoseconds, Perfetto would count waits as CPU time. */
	Perfetto__WeightDescriptor weight =
		PERFETTO(weight_descriptor, .name = text_to_bytes("wall-clock time (ns)"),
			 .unit_str = text_to_bytes(WALL_CLOCK_UNIT));
	Perfetto__StackSampleDefaults wall_clock =
		PERFETTO(stack_sample_defaults, .source = text_to_bytes("wall_clock"),
			 .primary_descriptor = &weight);
	Perfetto__TracePacketDefaults defaults =
		PERFETTO(trace_packet_defaults, .timestamp_clock_id = PERFETTO__CLOCK_ID__DELTAS,
			 .perf_sample_defaults = &on_cpu, .stack_sample_defaults = &wall_clock);
	struct snapshot snapshot;

	build_snapshot(clocks, true, &snapshot);
	send_with_recording(
		tables,
		PACKET(WHEN(true, sequence_flags, PERFETTO__SEQUENCE_FLAG__STATE_CLEARED),
		       .trace_packet_defaults = &defaults,
		       DATA(CLOCK_SNAPSHOT, clock_snapshot, &snapshot.message)),
		recording);
	if (recording_get_off_cpu_measure(recording).types)
		define_wall_clock_measures(tables);
}

void header_write_source(struct table_writer *tables, const struct file_clocks *clocks,
			 const char *source, const char *weight_name, const char *unit)
{
	Perfetto__WeightDescriptor weight =
		PERFETTO(weight_descriptor, .name = text_to_bytes(weight_name),
			 .unit_str = text_to_bytes(unit));
	Perfetto__StackSampleDefaults samples =
		PERFETTO(stack_sample_defaults, .source = text_to_bytes(source),
			 .primary_descriptor = &weight);
	Perfetto__TracePacketDefaults defaults =
		PERFETTO(trace_packet_defaults, .timestamp_clock_id = PERFETTO__CLOCK_ID__DELTAS,
			 .stack_sample_defaults = &samples);
	struct snapshot snapshot;

	build_snapshot(clocks, true, &snapshot);
	table_writer_send(tables,
			  PACKET(WHEN(true, sequence_flags, PERFETTO__SEQUENCE_FLAG__STATE_CLEARED),
				 .trace_packet_defaults = &defaults,
				 DATA(CLOCK_SNAPSHOT, clock_snapshot, &snapshot.message)));
}

static void send_attribute(struct table_writer *tables, const char *prefix, const char *name,
			   const char *value)
{
	scoped(memory) char *key = alloc_printf("unspool.%s%s", prefix, name);
	Perfetto__Attribute attribute = PERFETTO(attribute, .key = text_to_bytes(key),
						 .string_value = text_to_bytes(value));
	Perfetto__Attribute *list = &attribute;
	Perfetto__TraceAttributes attributes =
		PERFETTO(trace_attributes, .n_attribute = 1, .attribute = &list);

	table_writer_send(tables, PACKET(DATA(TRACE_ATTRIBUTES, trace_attributes, &attributes)));
}

void header_write_metadata(struct table_writer *tables, const struct recording *recording)
{
	Perfetto__Utsname utsname = PERFETTO(utsname, .sysname = text_to_bytes("Linux"),
					     .release = text_to_bytes(recording->kernel_release),
					     .machine = text_to_bytes(recording->machine));
	Perfetto__SystemInfo system =
		PERFETTO(system_info, .utsname = &utsname, .num_cpus = recording->cpu_count,
			 .machine_name = text_to_bytes(recording->host_name));

	table_writer_send(tables,
			  PACKET(AT(recording->start_ns), DATA(SYSTEM_INFO, system_info, &system)));
	send_attribute(tables, "", "version", UNSPOOL_VERSION);
	send_attribute(tables, "", "event", recording->event_name);
	for (size_t i = 0; i < recording->label_count; i++)
		send_attribute(tables, "label.", recording->labels[i].key,
			       recording->labels[i].value);
}
