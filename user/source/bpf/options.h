/* What to capture. */
#pragma once

#include "base/clock.h"
#include "source/bpf/sampled_event.h"
#include "source/bpf/targets.h"
#include "symbol/debug_file.h"

enum {
	DEFAULT_FREQUENCY = 999,
	DEFAULT_MAX_STACK_SIZE = 1 << 20,
	/*
	 * A slow NMI handler makes the kernel permanently lower the system-wide sample rate limit.
	 */
	DEFAULT_MAX_HARDWARE_STACK_SIZE = 64 << 10,
};

struct heap_options {
	bool is_enabled;
	uint64_t interval;	  /* the mean bytes between samples; 0 selects the adaptive one */
	const char *library_path; /* of the library to preload */
	bool preloads;		  /* the command gets that library */
};

typedef VECTOR(const char *) timed_functions;

struct capture_options {
	struct targets targets;
	pid_t command_pid;		  /* a child that is a target from its exec on; 0 if none */
	const char *command_name;	  /* its argv[0]; nullptr if none or unknown */
	char *const *command_arguments;	  /* with command_pid, to find the files to probe */
	struct debug_search debug_search; /* for the symbols of probed functions */
	struct sampled_event event;
	uint64_t frequency; /* Hz: the clock's rate if `period` is 0; otherwise a limit */
	uint64_t period;    /* events between samples; 0 if not specified */
	uint32_t max_stack_size;
	struct heap_options heap;
	timed_functions timed_functions; /* the arguments of --latency */
	bool waits;
	bool kernel_stacks;
	bool command_lines;
};

/* Returns the default sample weight, or 0 if the kernel varies it to maintain the frequency. */
static inline uint64_t capture_get_default_period(const struct capture_options *options)
{
	if (options->period || sampled_event_is_hardware(&options->event))
		return options->period;
	return sampled_event_is_clock(&options->event) ? NS_PER_SECOND / options->frequency : 1;
}
