#include "pipeline/native_file.h"

#include <fcntl.h>

#include "base/log.h"
#include "symbol/file_identity.h"
#include "symbol/symtab.h"

/* Segments may share a page of the file, so executable segments take precedence. */
static const Elf64_Phdr *find_code_segment_from(const struct elf_file *elf, uint64_t file_offset)
{
	const Elf64_Phdr *best = nullptr;

	if (!elf)
		return nullptr;
	vector_for_each(segment, &elf->segments) {
		if (segment->p_type != PT_LOAD ||
		    segment->p_offset + segment->p_filesz <= file_offset)
			continue;
		if (elf_segment_is_executable(segment))
			return segment;
		best = best ?: segment;
	}
	return best;
}

/* Returns whether a detected runtime makes .debug_frame redundant. */
static bool detect_runtimes(struct native_file *file)
{
	struct binary_info info = {.elf = file->binary->file.elf,
				   .path = binary_get_path(file->binary)};
	bool replaces_debug_frame = false;

	registry_for_each(runtime, runtime) {
		void *binary =
			(*runtime)->detect_binary ? (*runtime)->detect_binary(&info) : nullptr;

		if (!binary)
			continue;
		log_debug("runtime support for %s: %s", info.path, (*runtime)->name);
		file->runtime_binaries[runtime - runtime_list] = binary;
		file->has_runtime = true;
		replaces_debug_frame |= (*runtime)->replaces_debug_frame;
	}
	return replaces_debug_frame;
}

void native_file_load(struct native_file *file, const struct debug_search *debug_search)
{
	const struct mapped_file *mapped = &file->binary->file;
	const char *path = binary_get_path(file->binary);
	struct debug_origin origin = {mapped->root_fd < 0 ? AT_FDCWD : mapped->root_fd, path};

	file->first_code_segment = find_code_segment_from(mapped->elf, 0);
	vector_for_each(segment, &mapped->elf->segments)
		file->code_segment_count += elf_segment_is_executable(segment);
	file->debug = debug_files_find(debug_search, mapped->elf, &origin);
	if (!mapped->elf->build_id.size)
		file->identity = file_identity_compute(mapped->elf);

	bool skip_debug_frame = detect_runtimes(file);
	struct error *err = skip_debug_frame ?
				    cfi_table_create_from_eh_frame(mapped->elf, &file->cfi) :
				    cfi_table_create(mapped->elf, file->debug.debug, &file->cfi);

	if (err)
		log_debug_error(error_wrap(err, "no unwind data from %s", path));
	err = symtab_create(mapped->elf, file->debug.debug, &file->symbols);
	if (err)
		log_debug_error(error_wrap(err, "no symbols from %s", path));
}

/* Two executable segments may start in the same file page, and then only their lengths differ. */
static const Elf64_Phdr *find_mapped_code_segment(const struct elf_file *elf,
						  const struct mapping *mapping)
{
	uint64_t page_size = getpagesize();
	uint64_t end_offset = mapping->file_offset + (mapping->end - mapping->start);

	vector_for_each(segment, &elf->segments)
		if (elf_segment_is_executable(segment) &&
		    segment->p_offset - mapping->file_offset < page_size &&
		    end_offset - (segment->p_offset + segment->p_filesz) < page_size)
			return segment;
	return find_code_segment_from(elf, mapping->file_offset);
}

uint64_t native_file_get_bias(const struct native_file *file, const struct mapping *mapping)
{
	const Elf64_Phdr *segment = file->first_code_segment;

	if (segment && (file->code_segment_count > 1 ||
			mapping->file_offset >= segment->p_offset + segment->p_filesz))
		segment = find_mapped_code_segment(file->binary->file.elf, mapping);
	return mapping->start - mapping->file_offset -
	       (segment ? segment->p_vaddr - segment->p_offset : 0);
}

void native_file_deinit(struct native_file *file)
{
	registry_for_each(runtime, runtime) {
		void *binary = file->runtime_binaries[runtime - runtime_list];

		if (binary && (*runtime)->destroy_binary)
			(*runtime)->destroy_binary(binary);
	}
	cfi_table_destroy(file->cfi);
	data_symbols_deinit(&file->variables);
	symtab_destroy(file->symbols);
	debug_files_release(&file->debug);
	binary_destroy(file->binary);
}
