#include "source/bpf/bpf_loader.h"

#include <bpf/skel_internal.h>

#include "base/alloc.h"

/* The loader program's context: a descriptor for each map, then one for each loaded program. */
struct bpf_loader {
	struct bpf_object *object;
	size_t map_count;
	size_t program_count;
	struct bpf_loader_ctx context;
	struct bpf_map_desc maps[];
};

static const struct bpf_prog_desc *get_program_descriptors(const struct bpf_loader *bpf_loader)
{
	return (const void *)&bpf_loader->maps[bpf_loader->map_count];
}

/* Counts all maps if `end` is nullptr. */
static size_t count_maps_before(const struct bpf_object *object, const struct bpf_map *end)
{
	size_t count = 0;

	for (const struct bpf_map *map = nullptr; (map = bpf_object__next_map(object, map)) != end;)
		count++;
	return count;
}

static size_t count_programs_before(const struct bpf_object *object, const struct bpf_program *end)
{
	size_t count = 0;

	for (struct bpf_program *program = nullptr;
	     (program = bpf_object__next_program(object, program)) != end;)
		count += bpf_program__autoload(program);
	return count;
}

struct error *bpf_loader_run(struct bpf_object *object, struct bpf_loader **out)
{
	LIBBPF_OPTS(gen_loader_opts, generated);
	struct bpf_loader shape = {object, count_maps_before(object, nullptr),
				   count_programs_before(object, nullptr)};
	size_t descriptors_size = shape.map_count * sizeof(struct bpf_map_desc) +
				  shape.program_count * sizeof(struct bpf_prog_desc);

	errno = -(bpf_object__gen_loader(object, &generated) ?: bpf_object__load(object));
	if (errno)
		return error_from_errno("cannot prepare the BPF programs");

	struct bpf_loader *bpf_loader = alloc_zeroed(1, sizeof(*bpf_loader) + descriptors_size);
	struct bpf_load_and_run_opts run = {.ctx = &bpf_loader->context,
					    .data = generated.data,
					    .insns = generated.insns,
					    .data_sz = generated.data_sz,
					    .insns_sz = generated.insns_sz};

	*bpf_loader = shape;
	bpf_loader->context.sz = sizeof(bpf_loader->context) + descriptors_size;

	int code = -bpf_load_and_run(&run);

	if (code) {
		free(bpf_loader);
		return error_create(code, "cannot load the BPF programs: %s; --verbose shows why",
				    strerror(code));
	}
	*out = bpf_loader;
	return nullptr;
}

void bpf_loader_destroy(struct bpf_loader *bpf_loader)
{
	if (!bpf_loader)
		return;
	for (size_t i = 0; i < bpf_loader->program_count; i++)
		close(get_program_descriptors(bpf_loader)[i].prog_fd);
	for (size_t i = 0; i < bpf_loader->map_count; i++)
		close(bpf_loader->maps[i].map_fd);
	free(bpf_loader);
}

int bpf_loader_get_map_fd(const struct bpf_loader *bpf_loader, const struct bpf_map *map)
{
	return bpf_loader->maps[count_maps_before(bpf_loader->object, map)].map_fd;
}

int bpf_loader_find_map_fd(const struct bpf_loader *bpf_loader, const char *name)
{
	const struct bpf_map *map = bpf_object__find_map_by_name(bpf_loader->object, name);

	return map ? bpf_loader_get_map_fd(bpf_loader, map) : -1;
}

int bpf_loader_get_program_fd(const struct bpf_loader *bpf_loader,
			      const struct bpf_program *program)
{
	if (!bpf_program__autoload(program))
		return -1;
	return get_program_descriptors(
		       bpf_loader)[count_programs_before(bpf_loader->object, program)]
		.prog_fd;
}
