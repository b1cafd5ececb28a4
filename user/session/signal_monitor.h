/*
 * Distinguishes a signal sent to our process group from one sent to our pid, which siginfo does
 * not. The monitor is an idle child in the group that blocks all signals, so it has a signal
 * pending only if the group was the target.
 *
 * Giving the command its own group would avoid the question, but would also take the terminal
 * from the other members of its pipeline, and Ctrl-C from the shell script that started it.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct signal_monitor {
	pid_t pid; /* 0 if it is not running */
	int socket;
};

/* Call it before any thread starts. `arguments` is a non-empty suffix of main()'s argv. */
[[nodiscard]] struct error *signal_monitor_start(struct signal_monitor *monitor,
						 char *const *arguments);
/* Returns whether signal `number` is pending in the monitor, and dequeues it. */
bool signal_monitor_take(const struct signal_monitor *monitor, int number);
void signal_monitor_stop(struct signal_monitor *monitor);
