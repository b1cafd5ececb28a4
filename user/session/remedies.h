/* The cause and remedy for each defect that the closing lines report. */
#pragma once

#include "session/recorder.h"
#include "session/summary.h"

#define SHELL_LANGUAGE "shell"

/* For `summary->main_truncation`. Returns a static string, as do the next two. */
const char *remedy_get_for_truncation(const struct summary *summary,
				      const struct capture_options *capture);
const char *remedy_get_for_loss(const struct summary *summary,
				const struct capture_options *capture);
const char *remedy_get_for_no_samples(const struct capture_options *capture);
/* Returns the language of the interpreter at `path` if no runtime names its frames, or nullptr. */
const char *remedy_find_unsupported_language(const char *path);
/* For unnamed frames in the file at `path`. The caller frees the result. */
char *remedy_format_for_unnamed_file(const char *path, const struct recorder_options *options);
