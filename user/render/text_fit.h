/*
 * Shortens printable text to a number of terminal columns, dropping the least informative part
 * first. List items are separated by FIT_SEPARATOR. ".." marks omitted text, except omitted scopes.
 */
#pragma once

#include "analysis/names.h"
#include "base/buffer.h"

#define FIT_SEPARATOR '\n'

size_t fit_measure_width(const char *text, size_t size);

void fit_keeping_start(struct buffer *out, const char *text, size_t width);
void fit_keeping_end(struct buffer *out, const char *text, size_t width);
/*
 * Appends the call chain `list`, in which each function calls the next, or is called by the next if
 * `is_caller_chain`. A single function is shown with up to `max_detail`.
 */
void fit_functions(struct buffer *out, const char *list, bool is_caller_chain,
		   enum name_detail max_detail, size_t width);
/* Appends the command line `list`. The program name and input files are dropped last. */
void fit_command(struct buffer *out, const char *list, size_t width);
