/*
 * Pyroscope names an OTLP profile after its period type, and rejects one without a period, except
 * for off_cpu. It stores a count of CPU samples as count * period nanoseconds under process_cpu.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Rewrites the serialized request so that each profile has a name and CPU time appears once. */
[[nodiscard]] struct error *otlp_adjust_types(struct buffer *request);
