/* The command that unspool runs: forked early, and blocked until recording is ready. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "session/signal_monitor.h"

struct launch {
	pid_t pid; /* 0 if there is none, or it has been waited for */
	int pid_fd;
	int channel; /* socket: one byte starts the exec, and a failure returns its errno */
	const char *name;
	bool was_sent_sigterm;
	struct signal_monitor monitor;
};

struct launch_options {
	char *const *arguments;
	bool as_root;	       /* even when sudo started us */
	bool stdout_to_stderr; /* the trace goes to stdout */
	bool keeps_stdout;     /* unspool itself writes to descriptor 1 */
};

/*
 * Call it before any thread starts, and before changing signals or limits. Afterwards only the
 * command holds the pipes that we inherited, except for stderr.
 */
[[nodiscard]] struct error *launch_prepare(const struct launch_options *options,
					   struct launch *out);
/* Returns once exec has succeeded or failed. */
[[nodiscard]] struct error *launch_start(struct launch *launch);
/* Sends the command a signal that we have just dequeued, unless it received that signal too. */
void launch_forward_signal(const struct launch *launch, int number);
/* Sends SIGTERM to launch->pid. Termination by that signal is then not reported as a failure. */
void launch_end(struct launch *launch);
/*
 * Waits for the command and returns its exit status; one that never started just exits. If a signal
 * terminated it, terminates this process with the same signal, so call it last.
 */
int launch_wait(struct launch *launch);
