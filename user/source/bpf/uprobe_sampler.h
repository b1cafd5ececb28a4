/* The sampler of `-e uprobe:...` and `-e usdt:...`. */
#pragma once

#include "abi/control.h"
#include "source/bpf/bpf_loader.h"
#include "source/bpf/probe_set.h"

struct uprobe_bpf;

/* Loads the object, and adds the request for `event` to `probes`. Sets `*out` also on failure. */
[[nodiscard]] struct error *uprobe_sampler_create(const struct bpf_loader *core,
						  const struct capture_settings *settings,
						  const struct sampled_event *event,
						  struct probe_set *probes,
						  struct uprobe_bpf **out);
void uprobe_sampler_destroy(struct uprobe_bpf *bpf);
