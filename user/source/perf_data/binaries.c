#include "source/perf_data/binaries.h"

#include <fcntl.h>

#include "base/clock.h"

/* perf stores 20 bytes of a build id, and older versions pad a shorter one with zeros. */
static bool has_build_id(const struct elf_file *elf, const struct build_id *id)
{
	return elf->build_id.size && memcmp(elf->build_id.bytes, id->bytes, 20) == 0;
}

/* A separate debug file has the build id too, but neither code nor the right file offsets. */
static struct elf_file *open_with_build_id(const char *path, const struct build_id *id)
{
	scoped(elf_file) struct elf_file *elf = debug_file_open(AT_FDCWD, path);

	if (!elf || !has_build_id(elf, id))
		return nullptr;
	vector_for_each(section, &elf->sections)
		if (section->sh_flags & SHF_EXECINSTR && section->sh_type == SHT_NOBITS)
			return nullptr;
	return TAKE(elf);
}

/* Tries the layouts of perf's build-id cache, of a debuginfod cache and of a root file system. */
static struct elf_file *search_directory(const char *directory,
					 const struct mapping_record *mapping)
{
	const struct debug_file_id_text id = debug_file_format_id(&mapping->key.build_id);
	char *paths[] = {
		alloc_printf("%s/.build-id/%.2s/%s/elf", directory, id.text, id.text + 2),
		alloc_printf("%s/.build-id/%.2s/%s/vdso", directory, id.text, id.text + 2),
		alloc_printf("%s/.build-id/%.2s/%s", directory, id.text, id.text + 2),
		alloc_printf("%s/%s/executable", directory, id.text),
		alloc_printf("%s/%s", directory, mapping->path),
		alloc_printf("%s/%s", directory, basename(mapping->path)),
	};
	struct elf_file *elf = nullptr;

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		elf = elf ?: open_with_build_id(paths[i], &mapping->key.build_id);
		free(paths[i]);
	}
	return elf;
}

static struct elf_file *search_copies(struct perf_binaries *binaries,
				      const struct mapping_record *mapping)
{
	struct elf_file *elf = nullptr;

	for (size_t i = 0; !elf && i < binaries->search->directory_count; i++)
		elf = search_directory(binaries->search->directories[i], mapping);
	if (elf)
		return elf;
	pthread_mutex_lock(&binaries->mutex);

	const char *path = debug_index_find(&binaries->index, &mapping->key.build_id);

	pthread_mutex_unlock(&binaries->mutex);
	return path ? open_with_build_id(path, &mapping->key.build_id) : nullptr;
}

/* Whether `elf` was modified after `time_ns` of perf's clock. A hard link changes the ctime. */
static bool is_modified_after(const struct perf_binaries *binaries, const struct elf_file *elf,
			      uint64_t time_ns)
{
	return timespec_to_ns(elf->status.st_mtim) > MAX(time_ns, binaries->start_ns) +
							     binaries->realtime_offset_ns +
							     binaries->clock_error_ns;
}

[[nodiscard]] static struct error *open_by_build_id(struct perf_binaries *binaries,
						    const struct mapping_record *mapping,
						    struct elf_file **out)
{
	scoped(elf_file) struct elf_file *elf =
		open_with_build_id(mapping->path, &mapping->key.build_id);

	/* With an inode, the id is from the table that perf made of the paths when it finished. */
	if (elf && mapping->key.inode && binaries->end_ns &&
	    is_modified_after(binaries, elf, mapping->header.time_ns) &&
	    !is_modified_after(binaries, elf, binaries->end_ns))
		return error_create(ESTALE, "it was replaced during the recording");
	*out = TAKE(elf) ?: search_copies(binaries, mapping);
	return *out ? nullptr :
		      error_create(ENOENT, "no file with build id %s was found",
				   debug_file_format_id(&mapping->key.build_id).text);
}

[[nodiscard]] static struct error *open_by_inode(const struct perf_binaries *binaries,
						 const struct mapping_record *mapping,
						 struct elf_file **out)
{
	scoped(elf_file) struct elf_file *elf = debug_file_open(AT_FDCWD, mapping->path);

	if (!elf || !mapped_file_has_inode(elf->fd, &elf->status, &mapping->key) ||
	    is_modified_after(binaries, elf, mapping->header.time_ns))
		return error_create(ESTALE, "perf recorded no build id, and the file %s",
				    elf ? "has changed or is another machine's" : "is missing");
	*out = TAKE(elf);
	return nullptr;
}

[[nodiscard]] static struct error *open_vdso(struct perf_binaries *binaries,
					     const struct mapping_record *mapping,
					     struct elf_file **out)
{
	const struct build_id *id = &mapping->key.build_id;

	*out = id->size ? search_copies(binaries, mapping) : nullptr;
	if (*out)
		return nullptr;
	/* For a 32-bit process, mapped_file_open() would read the memory of that pid. */
	if (mapping->start > UINT32_MAX && binaries->has_own_machine &&
	    (id->size || kernel_symbols_is_running_build(binaries->kernel))) {
		struct mapped_file own;

		error_destroy(mapped_file_open(&(struct file_search){.mapping = mapping}, &own));
		if (own.elf && (!id->size || has_build_id(own.elf, id)))
			*out = TAKE(own.elf);
		mapped_file_deinit(&own);
	}
	return *out ? nullptr : error_create(ENOENT, "it is another kernel's");
}

static struct error *open_file(const struct process_access *access,
			       const struct file_search *search, struct mapped_file *out)
{
	struct perf_binaries *binaries = container_of(access, struct perf_binaries, access);
	const struct mapping_record *mapping = search->mapping;

	*out = (struct mapped_file){.root_fd = -1};

	struct error *err =
		strcmp(mapping->path, VDSO_NAME) == 0 ? open_vdso(binaries, mapping, &out->elf) :
		mapping->key.build_id.size ? open_by_build_id(binaries, mapping, &out->elf) :
					     open_by_inode(binaries, mapping, &out->elf);

	if (!err)
		return nullptr;
	pthread_mutex_lock(&binaries->mutex);

	char **reason = vector_get_or_extend(
		&binaries->reasons,
		intern_add(&binaries->missing_paths, mapping->path, strlen(mapping->path)));

	*reason = *reason ?: alloc_string(err->message);
	pthread_mutex_unlock(&binaries->mutex);
	return err;
}

void perf_binaries_init(struct perf_binaries *binaries)
{
	binaries->access = (struct process_access){.open_file = open_file, .is_stored = true};
	binaries->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	binaries->index.search = &binaries->user_search;
}

void perf_binaries_deinit(struct perf_binaries *binaries)
{
	debug_index_deinit(&binaries->index);
	intern_table_release(&binaries->missing_paths);
	vector_for_each(reason, &binaries->reasons)
		free(*reason);
	vector_deinit(&binaries->reasons);
}

const char *perf_binaries_get_failure(const struct perf_binaries *binaries, const char *path)
{
	uint32_t id = intern_find(&binaries->missing_paths, path, strlen(path));

	return id ? binaries->reasons.items[id] : nullptr;
}
