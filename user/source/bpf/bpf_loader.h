/*
 * Loads a BPF object through a loader program that libbpf generates, as a light skeleton would. The
 * kernel then does the CO-RE relocations, which spares each recording the 20 ms that libbpf takes
 * to read and search the kernel's types.
 */
#pragma once

#include <bpf/libbpf.h>

#include "base/error.h"

struct bpf_loader;

/* Borrows the opened object, whose own descriptors stay unusable. */
[[nodiscard]] struct error *bpf_loader_run(struct bpf_object *object, struct bpf_loader **out);
void bpf_loader_destroy(struct bpf_loader *bpf_loader);

/* These return descriptors that `loader` owns, or -1 for a program that was not loaded. */
int bpf_loader_get_map_fd(const struct bpf_loader *bpf_loader, const struct bpf_map *map);
/* Returns -1 if the object has no map called `name`. */
int bpf_loader_find_map_fd(const struct bpf_loader *bpf_loader, const char *name);
int bpf_loader_get_program_fd(const struct bpf_loader *bpf_loader,
			      const struct bpf_program *program);
