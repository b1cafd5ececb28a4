/* Prints a recording's summary to stderr: sample counts, and each defect with its cause. */
#pragma once

#include "session/recorder.h"
#include "session/summary.h"

void closing_lines_print(const struct summary *summary, const struct recorder_options *options,
			 const struct recorder_outcome *outcome);
