/* One-line diagnostics on stderr, safe to call from any thread and with any names in them. */
#pragma once

#include "base/error.h"

void log_set_verbose(void);
/* Prints "unspool: " and the message. */
__attribute__((format(printf, 1, 2))) void log_message(const char *format, ...);
/* Like log_message(), but prints only with --verbose. */
__attribute__((format(printf, 1, 2))) void log_debug(const char *format, ...);
/* Calls log_debug() for each line of `text`. */
void log_debug_lines(const char *text);
/* Logs `err` with log_debug() and destroys it. Returns false if `err` is nullptr. */
bool log_debug_error(struct error *err);
