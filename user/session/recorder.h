/* Runs one recording: connects the capture to a sink, and decides when to stop. */
#pragma once

#include "base/output.h"
#include "profile/sink.h"
#include "session/launch.h"
#include "source/bpf/options.h"
#include "symbol/line_service.h"

struct recorder_options {
	struct capture_options capture;
	uint64_t duration_ns; /* 0: until the targets end, or a signal comes */
	/* If set, sampling is on for duty_ns of each duty_cycle_ns, at a random offset. */
	uint64_t duty_ns;
	uint64_t duty_cycle_ns;
	struct debug_search debug_search;
	struct line_service_options lines;
	bool full_command_lines; /* store them without redaction */
	const struct label *labels;
	size_t label_count;
};

/* Statistics and diagnostics that are not in the event stream. Zero-initialize. */
struct recorder_outcome {
	uint64_t taken;	  /* samples, as counted in BPF after the filter */
	uint64_t outside; /* samples of targets that are not in our pid namespace */
	uint64_t cpu_ns;  /* of unspool, including the DWARF worker */
	struct intern_table diagnostics;
};

void recorder_outcome_release(struct recorder_outcome *outcome);

struct recorder_job {
	struct profile *profile;
	struct sink *sink;     /* receives events on the output thread */
	struct output *output; /* published once recording has started; may be nullptr */
	/*
	 * The target if no other is given; otherwise it only sets the duration. Its `pid` is 0 if
	 * there is no command.
	 */
	struct launch *command;
};

/*
 * Returns when the sink has had EVENT_FINISH, or on an error. SIGINT, SIGTERM and SIGHUP end the
 * recording, and stay blocked afterwards.
 */
[[nodiscard]] struct error *recorder_run(const struct recorder_options *options,
					 const struct recorder_job *job,
					 struct recorder_outcome *outcome);
/* Waits for `command` while forwarding signals to it. Returns its exit status. */
int recorder_await_command(struct launch *command);
