/*
 * Decides whether a recording can start without the BPF code for language runtimes. Loading that
 * code takes longer than a short Go or Python process runs, so it cannot wait for one to appear.
 */
#pragma once

/*
 * Returns true if `command`, found as execvp() would, is not a Go program, and can neither execute
 * another program nor load any library beyond the C and C++ standard ones.
 */
bool command_is_native_only(const char *command);
