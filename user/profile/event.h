/*
 * The events that a source sends to a sink, the same for a live recording and the trace reader:
 *
 *   (BEGIN, any of SAMPLE to CLEAR, END) once for each input, then FINISH.
 *
 * Events are only roughly in time order. Times are CLOCK_BOOTTIME nanoseconds. What an event points
 * to is valid during the call only.
 */
#pragma once

#include "abi/waker.h"
#include "profile/heap.h"
#include "profile/profile.h"
#include "profile/sample_type.h"
#include "profile/timed_call.h"

#define CPU_UNKNOWN UINT32_MAX

struct label {
	const char *key;
	const char *value;
};

struct recording {
	uint64_t start_ns;
	uint64_t start_realtime_ns; /* the same instant on CLOCK_REALTIME */
	uint64_t start_monotonic_ns;
	/*
	 * The perf event that was sampled on CPU, whose type is SAMPLE_TYPE_EVENT: "cpu-clock",
	 * "page-faults", "sched:sched_wakeup". "" if there is none.
	 */
	const char *event_name;
	struct sample_types types; /* at least one */
	uint64_t frequency;	   /* requested samples per second; 0 if a period was requested */
	uint64_t period;	   /* the usual weight of a sample of the first type, or 0 */
	uint32_t cpu_count;
	/* Strings are never nullptr. */
	const char *host_name;
	const char *kernel_release;
	const char *machine; /* "x86_64" */
	const struct label *labels;
	size_t label_count;
	bool has_full_command_lines; /* recorded with --cmdline, so they are not redacted */
	struct heap_settings heap;
};

enum cpu_mode { CPU_MODE_UNKNOWN, CPU_MODE_USER, CPU_MODE_KERNEL };

/* The numbers of the next four enums are stored in traces: add to them, never renumber. */

/* From STACK_TOO_DEEP on, the stack has a [truncated] frame. */
enum stack_status {
	STACK_COMPLETE,
	STACK_KERNEL_ONLY,    /* there is no user stack: a kernel thread, exec, exit */
	STACK_TOO_DEEP,	      /* the stack extends past the copied range */
	STACK_ABSENT_PAGE,    /* a required stack page was not resident */
	STACK_NO_UNWIND_INFO, /* code without CFI, and no caller could be proved */
	STACK_BAD_UNWIND_INFO,
	STACK_NO_MAPPING,	  /* a return address outside all known code */
	STACK_NO_FILE,		  /* the mapped file could not be read */
	STACK_FRAME_LIMIT,	  /* more native or interpreter frames than a sample holds */
	STACK_EXTENT_UNKNOWN,	  /* a fiber or second stack whose extent was not yet measured */
	STACK_MAPPINGS_LOST,	  /* the process's mappings were not known */
	STACK_READ_TIMEOUT,	  /* a file or /proc was not read in time */
	STACK_RUNTIME_UNREADABLE, /* an interpreter's frame could not be read */
	STACK_JIT_FRAME_SIZE_UNKNOWN, /* a JIT's frame has no usable frame pointer or known size */
	STACK_SWITCH_UNRESOLVED, /* a runtime switched stacks, and the previous one was not found */
	STACK_KERNEL_FRAME_LIMIT, /* only the kernel's part is truncated */
	STACK_JIT_CODE_FREED, /* the code was freed, or its process exited, before it was read */
	STACK_JAVA_FRAME_UNKNOWN, /* a JVM's frame was in transition, or its layout is unknown */
	STACK_VIRTUAL_THREAD,	  /* the older frames of a Java virtual thread were in the heap */
	STACK_STATUS_COUNT,
};

enum wait_kind {
	WAIT_NONE, /* in the samples of every type but off_cpu */
	WAIT_RUNNABLE,
	WAIT_LOCK,
	WAIT_DISK,
	WAIT_NETWORK,
	WAIT_SLEEP,
	WAIT_OTHER,
	/* Traces of format 1 count these as network, other and lock. */
	WAIT_PIPE, /* or a terminal */
	WAIT_CHILD,
	WAIT_CONDITION, /* for another thread to signal an event; not contention */
	WAIT_KIND_COUNT,
};

enum phase { PHASE_UNKNOWN, PHASE_STARTUP, PHASE_RUNNING, PHASE_SHUTDOWN, PHASE_COUNT };

/* A long wait is a series of samples, its segments. The last one has the waker. */
enum wait_flag : uint8_t {
	WAIT_IS_EXACT = 1 << 0, /* it is neither sampled nor clipped, so the weight is its length */
	WAIT_HAS_EARLIER_SEGMENT = 1 << 1,
	WAIT_HAS_LATER_SEGMENT = 1 << 2,
	WAIT_ALL_FLAGS = (1 << 3) - 1,
};

enum loss_cause {
	LOSS_RING_FULL,	 /* the ring buffer had no space for the sample or its stack */
	LOSS_QUEUE_FULL, /* the output was too slow */
	LOSS_CAUSE_COUNT,
};

struct sample {
	uint64_t time_ns; /* with AGGREGATION_DURATION, the start */
	uint64_t weight;  /* in the unit of its type */
	thread_id thread;
	stack_id stack; /* never 0 */
	activities_id activities;
	uint32_t cpu;	/* or CPU_UNKNOWN */
	uint8_t mode;	/* enum cpu_mode */
	uint8_t status; /* enum stack_status */
	uint8_t wait;	/* enum wait_kind */
	uint8_t phase;	/* enum phase */
	label_set_id labels;
	related_id related;
	uint8_t type;	       /* index in the current recording's types */
	uint8_t wait_flags;    /* enum wait_flag */
	enum waker_kind waker; /* with WAKER_THREAD, `related` has the thread and its stack */
	struct heap_block block;
};

/* Samples that were taken and have no stack. */
struct loss {
	uint64_t time_ns;
	uint64_t count;
	uint64_t weight;  /* total of the lost samples */
	thread_id thread; /* 0 if unknown */
	uint32_t cpu;	  /* or CPU_UNKNOWN */
	uint8_t cause;	  /* enum loss_cause */
	uint8_t wait;	  /* enum wait_kind */
	uint8_t type;	  /* as in struct sample */
};

/* profile_get_lines() has a new result for an address that an earlier sample used. */
struct symbols {
	module_id module;
	uint64_t address;
};

/* Sent only for a process that an earlier event referred to. */
struct process_exit {
	uint64_t time_ns;
	process_id process;
};

/* The numbers are stored in traces. Measures after the first two are 0 or 1. */
enum system_measure {
	SYSTEM_LOAD_AVERAGE,
	SYSTEM_CPU_UTILIZATION, /* percent of all CPUs, since the reading before */
	SYSTEM_ON_MAINS,
	SYSTEM_BOOTING,
	SYSTEM_DISPLAY_ON,
	SYSTEM_CAMERA_ACTIVE,
	SYSTEM_MEASURE_COUNT,
};

/* A measure that the machine does not provide is never sent. */
struct system_reading {
	uint64_t time_ns;
	enum system_measure measure;
	double value;
};

/* An interval between BEGIN and END in which sampling was off. */
struct pause {
	uint64_t start_ns;
	uint64_t end_ns;
};

enum event_kind {
	EVENT_BEGIN,
	EVENT_SAMPLE,
	EVENT_LOSS,
	EVENT_CALL, /* sent when the call has ended, so after the samples inside it */
	EVENT_SYMBOLS,
	EVENT_EXIT,
	EVENT_SYSTEM,
	EVENT_HEAP, /* follows the sample of its block */
	EVENT_PAUSE,
	EVENT_FLUSH,  /* write all events so far to the output */
	EVENT_CLEAR,  /* the tables are about to be emptied; only for sinks that stream */
	EVENT_END,    /* of one input; a truncated trace ends at its last event */
	EVENT_FINISH, /* of all inputs: complete the output */
};

struct event {
	enum event_kind kind;
	union {
		const struct recording *begin;
		struct sample sample;
		struct loss loss;
		struct timed_call call;
		struct symbols symbols;
		struct process_exit exit;
		struct system_reading system;
		struct heap_change heap;
		struct pause pause;
		uint64_t flushed_until_ns; /* no sample from before this time is still to come */
		uint64_t end_ns;
	};
};

static inline bool stack_status_is_truncated(enum stack_status status)
{
	return status >= STACK_TOO_DEEP;
}

/* Whether the [truncated] frame is the root, and not between the user and kernel frames. */
static inline bool stack_status_has_truncated_root(enum stack_status status)
{
	return stack_status_is_truncated(status) && status != STACK_KERNEL_FRAME_LIMIT;
}

static inline bool recording_has_cpu_time(const struct recording *recording)
{
	return *recording->event_name &&
	       sample_type_has_unit(&recording->types.items[SAMPLE_TYPE_EVENT], NANOSECONDS_UNIT);
}

/* Whether sample spans its weight, in nanoseconds from its time_ns. */
static inline bool sample_is_interval(const struct recording *recording,
				      const struct sample *sample)
{
	return recording->types.items[sample->type].aggregation == AGGREGATION_DURATION;
}

/* Whether a thread that has no work typically waits in this way. */
static inline bool wait_kind_is_idle(enum wait_kind kind)
{
	return kind == WAIT_SLEEP || kind == WAIT_CONDITION || kind == WAIT_CHILD;
}

/* Returns an index in a table from sample_types_make_for_event(). */
static inline uint8_t wait_kind_get_type(enum wait_kind kind)
{
	return kind == WAIT_NONE ? SAMPLE_TYPE_EVENT : SAMPLE_TYPE_OFF_CPU;
}

/* Return short lower-case names, such as "runnable" and "startup". */
const char *wait_kind_get_name(enum wait_kind kind);
const char *waker_kind_get_name(enum waker_kind kind);
const char *phase_get_name(enum phase phase);
/* Accepts a name in any case, or a column title of the thread table. Returns false otherwise. */
bool wait_kind_parse(const char *text, enum wait_kind *out);

/* Returns a deep copy of `recording`. Free it with recording_destroy(). */
struct recording *recording_copy(const struct recording *recording);
void recording_destroy(struct recording *copy);
