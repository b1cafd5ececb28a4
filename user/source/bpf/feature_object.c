#include "source/bpf/feature_object.h"

#include <errno.h>
#include <string.h>

#include "abi/control.h"
#include "base/log.h"

/* Each object has its own .bss and .rodata. */
static bool is_shareable(const struct bpf_map *map)
{
	return !bpf_map__is_internal(map) || strcmp(bpf_map__name(map), SHARED_STATE_MAP) == 0;
}

struct error *feature_object_load(struct bpf_object *object, const struct bpf_loader *core)
{
	const char *name = bpf_object__name(object);
	struct bpf_map *map;

	bpf_object__for_each_map(map, object)
	{
		int fd = is_shareable(map) ? bpf_loader_find_map_fd(core, bpf_map__name(map)) : -1;

		if (fd >= 0 && bpf_map__reuse_fd(map, fd))
			return error_from_errno("cannot share map %s with BPF object %s",
						bpf_map__name(map), name);
	}

	int code = -bpf_object__load(object);

	if (code)
		return error_create(code, "cannot load BPF object %s: %s; --verbose shows why",
				    name, strerror(code));
	log_debug("loaded BPF object %s", name);
	return nullptr;
}
