/* The BPF object of --heap, and the choice of what it probes. */
#pragma once

#include "abi/control.h"
#include "abi/heap.h"
#include "source/bpf/bpf_loader.h"
#include "source/bpf/probe_set.h"

struct heap_bpf;

/* Whether `command` is a static program with its own malloc(), which nothing can be preloaded in.
 */
bool command_has_static_allocator(const char *command);

/* Adds requests to `probes`. Destroy `*out` even after an error. */
[[nodiscard]] struct error *heap_probes_create(const struct bpf_loader *core,
					       const struct capture_settings *settings,
					       const struct capture_options *options,
					       struct probe_set *probes, struct heap_bpf **out);
void heap_probes_destroy(struct heap_bpf *bpf);

int heap_probes_get_ring_fd(const struct heap_bpf *bpf);
/* Adds records for what was lost since the last call. Call it after draining the ring. */
void heap_probes_take_losses(struct heap_bpf *bpf, uint64_t time_ns, struct reorder_buffer *out);
