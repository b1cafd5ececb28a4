/* Optional BPF objects. libbpf loads them, because its generated loader cannot reuse maps. */
#pragma once

#include "source/bpf/bpf_loader.h"

/* Loads the opened `object`. Its maps are replaced with those of the same name in `core`. */
[[nodiscard]] struct error *feature_object_load(struct bpf_object *object,
						const struct bpf_loader *core);
