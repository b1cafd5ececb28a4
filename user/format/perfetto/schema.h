/* Constants shared by the trace writer and reader, and initializer macros for protos/. */
#pragma once

#include "perfetto.pb-c.h"
#include "profile/measure.h"

enum {
	FORMAT_VERSION = 2,
	MAX_PACKET_SIZE = 16 << 20, /* also of an inflated block */
	MAX_STRING_SIZE = 1 << 20,
	MAX_STACK_DEPTH = 1 << 20,
	STACK_ID_SLACK = 8192, /* number of stacks that may be defined out of order */
	PACKET_TAG = 0x0a,     /* the byte before each packet's length */
};

/* The tracks that belong to no process. */
enum { PAUSE_TRACK = 1, FIRST_SYSTEM_TRACK = 2 /* plus the enum system_measure */ };

/* The iids of the measures of the wall-clock flame graph. Each fits a one-byte varint. */
enum { OFF_CPU_MEASURE = 1, FIRST_WAIT_KIND_MEASURE = 2 /* plus the enum wait_kind */ };

/* Each sequence numbers these separately. */
enum table {
	TABLE_FUNCTION_NAMES,
	TABLE_SOURCE_PATHS,
	TABLE_MAPPING_PATHS,
	TABLE_BUILD_IDS,
	TABLE_MAPPINGS,
	TABLE_FRAMES,
	TABLE_STACKS,
	TABLE_PROCESSES,
	TABLE_THREADS,
	TABLE_ACTIVITIES,
	TABLE_LABEL_SETS,
	TABLE_COUNT,
};

/* The phase and activities that a thread's next sample inherits by default. */
struct annotation {
	activities_id activities;
	uint32_t phase;
};

static_assert((unsigned)UNSPOOL__PHASE__PHASE_STARTUP == PHASE_STARTUP &&
		      (unsigned)UNSPOOL__PHASE__PHASE_RUNNING == PHASE_RUNNING &&
		      (unsigned)UNSPOOL__PHASE__PHASE_SHUTDOWN == PHASE_SHUTDOWN,
	      "phases are stored as the model numbers them");

static const uint8_t stored_frame_kinds[] = {
	[FRAME_NATIVE] = 0,
	[FRAME_KERNEL] = PERFETTO__FRAME_KIND__KERNEL,
	[FRAME_INTERPRETED] = PERFETTO__FRAME_KIND__INTERPRETED,
	[FRAME_JIT] = PERFETTO__FRAME_KIND__JIT,
	[FRAME_MARKER] = PERFETTO__FRAME_KIND__RUNTIME,
};

/* PerfSample numbers user and kernel the other way round, so this converts in both directions. */
static inline uint32_t swap_cpu_mode(uint32_t mode)
{
	return mode == CPU_MODE_USER   ? CPU_MODE_KERNEL :
	       mode == CPU_MODE_KERNEL ? CPU_MODE_USER :
					 mode;
}

/* Initializers: Perfetto__Frame frame = PERFETTO(frame, .iid = 1, SOME(rel_pc, address)). */
#define PERFETTO(type, ...) \
	{.base = PROTOBUF_C_MESSAGE_INIT(&perfetto__##type##__descriptor), __VA_ARGS__}
#define UNSPOOL(type, ...) \
	{.base = PROTOBUF_C_MESSAGE_INIT(&unspool__##type##__descriptor), __VA_ARGS__}
#define PACKET(...) (&(Perfetto__TracePacket)PERFETTO(trace_packet, __VA_ARGS__))
#define DATA(KIND, field, value) .data_case = PERFETTO__TRACE_PACKET__DATA_##KIND, .field = (value)
#define NOTE(KIND, field, value)                                                       \
	.note = &(Unspool__Note)UNSPOOL(note, .kind_case = UNSPOOL__NOTE__KIND_##KIND, \
					.field = (value))
#define WHEN(condition, field, value) .has_##field = (condition), .field = (value)
/* These leave out a zero or empty value, which they evaluate twice. */
#define SOME(field, value) WHEN((value) != 0, field, value)
#define SOME_BYTES(field, value) WHEN((value).len != 0, field, value)
/* An absolute timestamp, which does not advance the sequence's delta clock. */
#define AT(time_ns) \
	WHEN(true, timestamp, time_ns), WHEN(true, timestamp_clock_id, PERFETTO__CLOCK_ID__BOOTTIME)

static inline ProtobufCBinaryData make_bytes(const void *data, size_t size)
{
	return (ProtobufCBinaryData){.len = size, .data = (uint8_t *)data};
}

static inline ProtobufCBinaryData text_to_bytes(const char *text)
{
	return make_bytes(text, strnlen(text, MAX_STRING_SIZE));
}

static inline ProtobufCBinaryData string_to_bytes(const struct profile *profile, string_id id)
{
	return make_bytes(profile_get_string(profile, id),
			  MIN(profile_get_string_size(profile, id), MAX_STRING_SIZE));
}

static inline string_id intern_stored_bytes(struct profile *profile, ProtobufCBinaryData bytes)
{
	return profile_add_bytes(profile, bytes.data, bytes.len);
}

/* Without a build id, Perfetto would give a file the inlines of another that had the same path. */
static inline string_id get_stored_build_id(struct profile *profile, const struct module *module)
{
	if (module->build_id || !module->identity)
		return module->build_id;
	return profile_add_bytes(profile, &module->identity, sizeof(module->identity));
}
