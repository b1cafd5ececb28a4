/*
 * Attaches BPF programs to functions and USDT probes, in the targets only. Files that are known at
 * the start are probed before a command runs. A worker thread follows later processes and files.
 */
#pragma once

#include "source/bpf/options.h"
#include "source/bpf/probe_request.h"
#include "source/bpf/reorder_buffer.h"

struct probe_set;

/* Borrows `options`. A set without requests uses no thread and no descriptor. */
struct probe_set *probe_set_create(const struct capture_options *options);
/* Removes all breakpoints. Call it before the requests' programs and maps are closed. */
void probe_set_destroy(struct probe_set *set);

/* Copies `request`. Call it before probe_set_start(). */
void probe_set_add(struct probe_set *set, const struct probe_request *request);
bool probe_set_is_empty(const struct probe_set *set);
/*
 * Attaches to the command, or to the running targets, which have a RECORD_JOIN in `records`. Fails
 * if a request cannot be probed, or is absent from a file or process that the user named.
 */
[[nodiscard]] struct error *probe_set_start(struct probe_set *set,
					    const struct reorder_buffer *records);
/* Call with every record other than a sample, in time order. Does not block. */
void probe_set_handle_record(struct probe_set *set, const struct record_header *record);
