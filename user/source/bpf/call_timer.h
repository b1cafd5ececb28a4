/* The BPF object of `record --latency`. */
#pragma once

#include "abi/control.h"
#include "source/bpf/bpf_loader.h"
#include "source/bpf/probe_set.h"

struct latency_bpf;

/* Parses "[FILE:]FUNC" or "span:[FILE:]NAME" into `out`, which points into the modified `text`. */
[[nodiscard]] struct error *call_timer_parse(char *text, struct probe_request *out);

/* Loads the object, and adds requests for `functions` to `probes`. Sets `*out` also on failure. */
[[nodiscard]] struct error *call_timer_create(const struct bpf_loader *core,
					      const struct capture_settings *settings,
					      const timed_functions *functions,
					      struct probe_set *probes, struct latency_bpf **out);
void call_timer_destroy(struct latency_bpf *bpf);
