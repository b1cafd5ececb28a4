/* The instructions to probe in order to time calls. Their roles are in abi/timed_call.h. */
#pragma once

#include "source/bpf/probe_request.h"

/*
 * Appends the entry and exits of each function `name`. If one has a tail call, also the return
 * addresses of its direct calls. Fails unless all of its code decodes consistently.
 */
[[nodiscard]] struct error *call_sites_find(const struct probe_file *file, const char *name,
					    probe_sites *out);
/* Appends the runtime functions that end calls without a return: throw, catch and longjmp. */
[[nodiscard]] struct error *call_sites_find_nonlocal_exits(const struct probe_file *file,
							   probe_sites *out);
/* Appends the probes that UNSPOOL_SPAN_BEGIN(name) and UNSPOOL_SPAN_END(name) emit. */
[[nodiscard]] struct error *call_sites_find_span(const struct probe_file *file, const char *name,
						 probe_sites *out);
