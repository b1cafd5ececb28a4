/* The flame graph of `diff`. The "html" and "svg" formats use the format registry instead. */
#pragma once

#include "base/output.h"
#include "profile/sample_aggregator.h"

/* Writes a page that compares `before` and `after`, which share one event and one profile. */
[[nodiscard]] struct error *flame_write_difference(const struct sample_aggregator *before,
						   const struct sample_aggregator *after,
						   struct measure measure,
						   const char *const input_names[static 2],
						   struct output *output);
