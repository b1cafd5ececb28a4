/* Handles terminating signals: each ends the recording, is forwarded to the command, or both. */
#pragma once

#include "session/launch.h"

/*
 * Blocks these signals in the calling thread and in threads started later, and returns a signalfd
 * for them. A signal that is already blocked at the first call is excluded, except for SIGINT,
 * SIGTERM and SIGHUP.
 */
int stop_signals_open(void);
/*
 * Reads one signal from `fd`, and forwards it unless `command` received it too. Returns whether it
 * ends the recording.
 */
bool stop_signals_take(int fd, const struct launch *command);
